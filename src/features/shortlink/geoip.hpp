#pragma once

#include <memory>
#include <string_view>

#include "sluice/pipeline/loader.hpp"

namespace sluice::features::shortlink {

// The MaxMind database of a `geoip_database` directive. It is safe to use from any thread.
class GeoIpDatabase {
 public:
  // Throws ConfigError if the file is not a readable MaxMind database.
  GeoIpDatabase(const Argument& file, Loader& loader);
  ~GeoIpDatabase();

  // Returns the two-letter ISO 3166 code, or an empty string if the country is unknown.
  std::string_view country_of(const IpAddress& address) const;

 private:
  struct Database;
  std::unique_ptr<Database> database_;
};

}  // namespace sluice::features::shortlink
