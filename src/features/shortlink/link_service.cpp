#include "features/shortlink/link_service.hpp"

#include <fmt/core.h>

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t cache_bytes_per_worker = 32 * 1024 * 1024;

}  // namespace

PerWorker<LinkService> LinkService::for_redis(const RedisHandle& redis, Duration keep_expired, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "links", cache_bytes_per_worker);
  const std::string key = fmt::format("{} {}", redis.identity, keep_expired.count());
  const auto shared =
      loader.shared<SharedState>(key, [&] { return std::make_shared<SharedState>(loader.metrics(), keep_expired); });
  return loader.per_worker<LinkService>(key, [client = redis.client, cache, shared](Worker& worker) {
    return std::make_shared<LinkService>(worker.loop(), worker.share(client), worker.share(cache), shared);
  });
}

LinkService::LinkService(Loop& loop, const std::shared_ptr<Redis>& redis, std::shared_ptr<NearCache> cache,
                         std::shared_ptr<SharedState> shared_state)
    : shared(std::move(shared_state)),
      store(loop, redis, std::move(cache)),
      codes(*redis, store.keys()),
      recorder(std::make_shared<ClickRecorder>(loop, redis, shared->lost_clicks)),
      loop_(loop),
      sweeper_(loop, store, *shared) {}

}  // namespace sluice::features::shortlink
