#pragma once

#include <functional>

#include "features/rate_limit/zone_storage.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::rate_limit {

// nginx's `limit_req` and `limit_conn`. A leaky bucket with a burst of N admits exactly what a token bucket that holds
// N + 1 does, and a limit on connections is a concurrency limit, so both use the same stores as `rate_limit`.
struct NginxLimits {
  using StorageFor = std::function<ZoneStorage&(const Zone&)>;

  static void declare(Registry& registry);
  // Gives the zone the largest burst or maximum that any directive uses it with, which is what the admin API shows.
  static void complete(Zone& zone, const Loader& loader);
  static void compile(RouteBuilder& route, const Named<Zone>& zones, const StorageFor& storage_for);
};

}  // namespace sluice::features::rate_limit
