#pragma once

#include "features/cache/content_handler.hpp"
#include "features/cache/invalidation_handler.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::cache {

using Counts = std::array<std::shared_ptr<Counter>, status_names.size()>;

// The arguments must outlive the routes. They may still be filled in while the configuration loads.
std::vector<AdminRoute> cache_routes(const Stores& stores, const Counts& counts);

}  // namespace sluice::features::cache
