#include "features/rate_limit/shared_limits.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t refusal_bytes_per_worker = 8 * 1024 * 1024;

struct Common {
  Fleet fleet;
  std::atomic<bool> failing{false};
};

}  // namespace

PerWorker<SharedLimits> SharedLimits::in(const RedisHandle& redis, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "limits", refusal_bytes_per_worker);
  const auto common = loader.shared<Common>(redis.identity, [] { return std::make_shared<Common>(); });
  return loader.per_worker<SharedLimits>(redis.identity, [redis, cache, common](Worker& worker) {
    return std::make_shared<SharedLimits>(worker, redis, cache, std::shared_ptr<Fleet>{common, &common->fleet},
                                          std::shared_ptr<std::atomic<bool>>{common, &common->failing});
  });
}

SharedLimits::SharedLimits(Worker& worker, const RedisHandle& redis, PerWorker<NearCache> cache,
                           std::shared_ptr<Fleet> shared_fleet, std::shared_ptr<std::atomic<bool>> failing)
    : store(worker.loop(), worker.share(redis.client), redis.name, std::move(failing)),
      refusals(worker.share(cache)),
      leases(worker.loop(), store),
      write_back(worker.loop(), store),
      fleet(std::move(shared_fleet)),
      counting_gateways(fleet->keep_count(worker.loop(), store.redis())),
      sharded(store.redis().shard_of("a") != store.redis().shard_of("b")) {}

}  // namespace sluice::features::rate_limit
