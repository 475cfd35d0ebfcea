#pragma once

#include <map>

#include "features/rate_limit/zone_storage.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::rate_limit {

using StorageByZone = std::map<const Zone*, ZoneStorage>;

// Returns the admin API's `limits` routes. Both arguments must outlive the routes.
std::vector<AdminRoute> limit_routes(const Named<Zone>& zones, const StorageByZone& storages);

}  // namespace sluice::features::rate_limit
