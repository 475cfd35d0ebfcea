#pragma once

#include <filesystem>
#include <string>

#include "sluice/http/message.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::admin {

// The admin token. It comes from `admin_token`, or else is generated once and kept in the data folder.
class Token {
 public:
  void configure(Loader& loader);
  // Reads or creates the token file, unless `admin_token` is set. Throws std::runtime_error.
  void start();

  bool is_in(const Headers& headers) const;

 private:
  std::filesystem::path file_;
  std::string value_;
};

}  // namespace sluice::features::admin
