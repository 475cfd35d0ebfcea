#pragma once

#include "features/cache/reader.hpp"
#include "features/cache/writer.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::cache {

using Counts = std::array<std::shared_ptr<Counter>, status_names.size()>;

// Both must last as long as the routes. They are filled while the configuration loads.
std::vector<AdminRoute> cache_routes(const Shelves& shelves, const Counts& counts);

}  // namespace sluice::features::cache
