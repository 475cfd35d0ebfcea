#pragma once

#include <cstddef>

#include "features/cache/store.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/pipeline/worker.hpp"

namespace sluice::features::cache {

// Reads every directive of this name, such as `proxy_cache_path`.
Named<PerWorker<Store>> read_disk_zones(std::string_view directive_name, std::size_t local_bytes, Loader& loader);

}  // namespace sluice::features::cache
