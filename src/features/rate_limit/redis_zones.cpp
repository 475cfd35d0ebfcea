#include "features/rate_limit/redis_zones.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t refusal_bytes_per_worker = 8 * 1024 * 1024;

// Keeps the object alive until Redis has the waiting usage, and has released the last requests' concurrency slots.
Task<> finish_and_destroy(std::unique_ptr<RedisZones> limits) {
  for (bool may_have_more = true; may_have_more;) {
    may_have_more = limits->usage.flush();
    co_await limits->store.finish();
  }
}

}  // namespace

PerWorker<RedisZones> RedisZones::for_redis(const RedisHandle& redis, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "limits", refusal_bytes_per_worker);
  const auto shared = loader.shared<ProcessState>(redis.name, [] { return std::make_shared<ProcessState>(); });
  return loader.per_worker<RedisZones>(redis.identity, [redis, cache, shared](Worker& worker) {
    const auto release = [&loop = worker.loop()](RedisZones* limits) {
      loop.detach(finish_and_destroy(std::unique_ptr<RedisZones>{limits}));
    };
    return std::shared_ptr<RedisZones>{new RedisZones{worker, redis, cache, shared}, release};
  });
}

RedisZones::RedisZones(Worker& worker, const RedisHandle& redis, PerWorker<NearCache> cache,
                       std::shared_ptr<ProcessState> shared)
    : process(std::move(shared)),
      store(worker.loop(), worker.share(redis.client), redis.name, process->last_error),
      refusals(worker.share(cache)),
      leases(worker.loop(), store),
      write_back(worker.loop(), store, process->watched),
      usage(worker.loop(), store),
      heartbeats(process->gateway_counter.send_heartbeats(worker.loop(), store.redis())),
      sharded(store.redis().shard_of("a") != store.redis().shard_of("b")) {}

}  // namespace sluice::features::rate_limit
