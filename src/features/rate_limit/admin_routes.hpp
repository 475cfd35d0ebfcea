#pragma once

#include <map>

#include "features/rate_limit/zone.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::rate_limit {

using Ledgers = std::map<const Zone*, Ledger>;

// The `limits` routes. Both arguments must last as long as the routes.
std::vector<AdminRoute> limit_routes(const Named<Zone>& zones, const Ledgers& ledgers);

}  // namespace sluice::features::rate_limit
