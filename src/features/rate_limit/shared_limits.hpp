#pragma once

#include "features/rate_limit/fleet.hpp"
#include "features/rate_limit/leases.hpp"
#include "features/rate_limit/refusal_memory.hpp"
#include "features/rate_limit/write_back.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::rate_limit {

// All that one worker keeps for the limits in one Redis.
struct SharedLimits {
  // What the workers share. It goes by the Redis's name, and so outlives a change to its settings.
  struct Common {
    Fleet fleet;
    WriteBack::Watched watched;
    std::atomic<Instant> last_refusal{};
  };

  static PerWorker<SharedLimits> in(const RedisHandle& redis, Loader& loader);

  SharedLimits(Worker& worker, const RedisHandle& redis, PerWorker<NearCache> cache, std::shared_ptr<Common> shared);

  std::shared_ptr<Common> common;
  RedisStore store;
  RefusalMemory refusals;
  Leases leases;
  WriteBack write_back;
  Task<> counting_gateways;
  bool sharded;
};

}  // namespace sluice::features::rate_limit
