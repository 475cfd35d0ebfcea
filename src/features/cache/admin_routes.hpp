#pragma once

#include "features/cache/invalidation_handler.hpp"
#include "features/cache/serving.hpp"
#include "features/cache/url_keys.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::cache {

using Counts = std::array<std::shared_ptr<Counter>, basic_statuses>;

// The arguments must outlive the routes. They may still be filled in while the configuration loads.
std::vector<AdminRoute> cache_routes(const StoreSet& stores, const Counts& counts, const UrlKeys& url_keys);

}  // namespace sluice::features::cache
