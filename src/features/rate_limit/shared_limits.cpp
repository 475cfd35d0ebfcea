#include "features/rate_limit/shared_limits.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t refusal_bytes_per_worker = 8 * 1024 * 1024;

// The last requests' slots are still to be given back.
Task<> retire(std::unique_ptr<SharedLimits> limits) { co_await limits->store.finish(); }

}  // namespace

PerWorker<SharedLimits> SharedLimits::in(const RedisHandle& redis, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "limits", refusal_bytes_per_worker);
  const auto shared = loader.shared<Common>(redis.name, [] { return std::make_shared<Common>(); });
  return loader.per_worker<SharedLimits>(redis.identity, [redis, cache, shared](Worker& worker) {
    const auto release = [&loop = worker.loop()](SharedLimits* limits) {
      loop.detach(retire(std::unique_ptr<SharedLimits>{limits}));
    };
    return std::shared_ptr<SharedLimits>{new SharedLimits{worker, redis, cache, shared}, release};
  });
}

SharedLimits::SharedLimits(Worker& worker, const RedisHandle& redis, PerWorker<NearCache> cache,
                           std::shared_ptr<Common> shared)
    : common(std::move(shared)),
      store(worker.loop(), worker.share(redis.client), redis.name, common->last_refusal),
      refusals(worker.share(cache)),
      leases(worker.loop(), store),
      write_back(worker.loop(), store, common->watched),
      counting_gateways(common->fleet.keep_count(worker.loop(), store.redis())),
      sharded(store.redis().shard_of("a") != store.redis().shard_of("b")) {}

}  // namespace sluice::features::rate_limit
