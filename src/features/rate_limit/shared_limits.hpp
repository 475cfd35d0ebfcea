#pragma once

#include "features/rate_limit/fleet.hpp"
#include "features/rate_limit/leases.hpp"
#include "features/rate_limit/refusal_memory.hpp"
#include "features/rate_limit/write_back.hpp"
#include "sluice/loader.hpp"

namespace sluice::features::rate_limit {

// All that one worker keeps for the limits in one Redis.
struct SharedLimits {
  static PerWorker<SharedLimits> in(const RedisHandle& redis, Loader& loader);

  SharedLimits(Worker& worker, const RedisHandle& redis, PerWorker<NearCache> cache,
               std::shared_ptr<Fleet> shared_fleet, std::shared_ptr<std::atomic<bool>> failing);

  RedisStore store;
  RefusalMemory refusals;
  Leases leases;
  WriteBack write_back;
  std::shared_ptr<Fleet> fleet;
  Task<> counting_gateways;
  bool sharded;
};

}  // namespace sluice::features::rate_limit
