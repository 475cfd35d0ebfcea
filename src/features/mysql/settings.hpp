#pragma once

#include "sluice/pipeline/feature.hpp"
#include "sluice/pipeline/sql_client.hpp"

namespace sluice::features::mysql {

// One `mysql` block.
struct Settings : SqlLogin {
  static void declare(Registry& registry);
  static Settings read(const Directive& block, Loader& loader);

  // Redacts the values from ${env:} and ${file:} that a message from the server or the library may quote.
  std::string without_secrets(std::string message) const;

  std::string name;
  std::string identity;  // The identity changes whenever any other setting changes.
  std::size_t connections = 8;
  std::vector<std::string> secrets;
};

}  // namespace sluice::features::mysql
