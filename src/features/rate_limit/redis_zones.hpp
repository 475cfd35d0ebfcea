#pragma once

#include "features/rate_limit/gateway_counter.hpp"
#include "features/rate_limit/refusal_cache.hpp"
#include "features/rate_limit/slot_leases.hpp"
#include "features/rate_limit/usage_recorder.hpp"
#include "features/rate_limit/write_back.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::rate_limit {

// One worker's state for all zones that are counted in one Redis.
struct RedisZones {
  // The state that all workers share. It is found by the Redis's name, so it survives a change of settings.
  struct ProcessState {
    GatewayCounter gateway_counter;
    WriteBack::Watched watched;
    std::atomic<Instant> last_error{};
  };

  static PerWorker<RedisZones> for_redis(const RedisHandle& redis, Loader& loader);

  RedisZones(Worker& worker, const RedisHandle& redis, PerWorker<NearCache> cache,
             std::shared_ptr<ProcessState> shared);

  std::shared_ptr<ProcessState> process;
  RedisStore store;
  RefusalCache refusals;
  SlotLeases leases;
  WriteBack write_back;
  UsageRecorder usage;
  Task<> heartbeats;
  bool sharded;
};

}  // namespace sluice::features::rate_limit
