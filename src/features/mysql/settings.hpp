#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::mysql {

// One `mysql` block.
struct Settings {
  static void declare(Registry& registry);
  static Settings read(const Directive& block, Loader& loader);

  // Redacts the values from ${env:} and ${file:} that a message from the server or the library may quote.
  std::string without_secrets(std::string message) const;

  std::string name;
  std::string identity;  // The identity changes whenever any other setting changes.
  HostPort server;
  std::string user;
  std::string password;
  std::string database;
  Duration timeout{1000};
  std::size_t connections = 8;
  bool tls = false;
  bool tls_verify = true;
  std::string tls_trusted_certificate;
  std::string tls_certificate;
  std::string tls_certificate_key;
  std::vector<std::string> secrets;
};

}  // namespace sluice::features::mysql
