#pragma once

#include <memory>
#include <string_view>

#include "sluice/pipeline/loader.hpp"

namespace sluice::features::shortlink {

// A `geoip_database`. Any thread may use it.
class Countries {
 public:
  // Throws ConfigError.
  Countries(const Argument& file, Loader& loader);
  ~Countries();

  // The two letters of ISO 3166, or nothing.
  std::string_view of(const IpAddress& address) const;

 private:
  struct Database;
  std::unique_ptr<Database> database_;
};

}  // namespace sluice::features::shortlink
