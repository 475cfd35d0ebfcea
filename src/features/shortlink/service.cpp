#include "features/shortlink/service.hpp"

#include <fmt/core.h>

#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t cache_bytes_per_worker = 32 * 1024 * 1024;
constexpr Duration longest_census_interval{15'000};
constexpr Duration shortest_census_interval{500};
constexpr std::int64_t removals_at_once = 200;

constexpr Metric clicks_metric{"sluice_shortlink_clicks_total", "total_clicks", "Redirects of people."};
constexpr Metric bots_metric{"sluice_shortlink_bot_clicks_total", "total_bot_clicks", "Visits by bots."};
constexpr Metric lost_metric{"sluice_shortlink_lost_clicks_total", "lost_clicks",
                             "Clicks that could not wait for Redis any longer."};
constexpr Metric created_metric{"sluice_shortlink_created_total", "created_shortcodes", "Links created."};
constexpr Metric active_metric{"sluice_shortlink_active", "active_shortcodes", "Links in Redis that have not expired.",
                               Metric::Kind::gauge};

const RedisScript& census_script() {
  static const RedisScript script{
#include "features/shortlink/census.lua.inc"
  };
  return script;
}

}  // namespace

Common::Common(Metrics& metrics, Duration keeps_expired_for)
    : keeps_expired(keeps_expired_for),
      clicks(metrics.series(clicks_metric)),
      bot_clicks(metrics.series(bots_metric)),
      lost_clicks(metrics.series(lost_metric)),
      created(metrics.series(created_metric)),
      active_gauge(metrics.series(active_metric)) {}

Common::~Common() { active_gauge->add(-active); }

void Common::count_active(std::int64_t change) {
  active += change;
  active_gauge->add(change);
}

PerWorker<Service> Service::in(const RedisHandle& redis, Duration keeps_expired, Loader& loader) {
  const PerWorker<NearCache> cache = near_cache(loader, redis, "links", cache_bytes_per_worker);
  const std::string key = fmt::format("{} {}", redis.identity, keeps_expired.count());
  const auto common =
      loader.shared<Common>(key, [&] { return std::make_shared<Common>(loader.metrics(), keeps_expired); });
  return loader.per_worker<Service>(key, [client = redis.client, cache, common](Worker& worker) {
    return std::make_shared<Service>(worker.loop(), worker.share(client), worker.share(cache), common);
  });
}

Service::Service(Loop& loop, const std::shared_ptr<Redis>& redis, std::shared_ptr<NearCache> cache,
                 std::shared_ptr<Common> shared)
    : common(std::move(shared)),
      store(loop, redis, std::move(cache)),
      codes(*redis, store.keys()),
      recorder(std::make_shared<Recorder>(loop, redis, common->lost_clicks)),
      loop_(loop),
      housekeeper_(keep_house()) {}

// The workers take turns at counting the links, and at removing those that expired long ago.
Task<> Service::keep_house() {
  const Duration interval = std::clamp(common->keeps_expired, shortest_census_interval, longest_census_interval);
  while (true) {
    co_await common->census_job.wait_for_turn(loop_, interval);
    const std::int64_t counted_before = common->active;
    std::array<Task<std::optional<std::int64_t>>, Keys::partitions> counts;
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = census(i);
    std::optional<std::int64_t> total = 0;
    for (const auto& count : counts) {
      const std::optional<std::int64_t> active = co_await count;
      total = total && active ? std::optional{*total + *active} : std::nullopt;
    }
    if (total) common->count_active(*total - counted_before);
  }
}

Task<std::optional<std::int64_t>> Service::census(std::size_t partition) {
  const std::int64_t now = unix_time();
  const std::int64_t long_ago = now - std::chrono::ceil<std::chrono::seconds>(common->keeps_expired).count();
  RedisWords keys;
  keys.add(store.keys().index(partition)).add(store.keys().expiries(partition));
  RedisWords arguments;
  arguments.add(now).add(long_ago).add(removals_at_once);
  while (true) {
    const RedisResult result = co_await store.redis().run(census_script(), keys, arguments);
    if (!result.ok()) co_return std::nullopt;
    const RedisValue overdue = result.value()[1];
    std::int64_t removed = 0;
    for (std::size_t i = 0; i < overdue.size(); ++i) {
      const Store::Result outcome = co_await store.retire(overdue[i].text(), long_ago);
      removed += outcome == Store::Result::done ? 1 : 0;
    }
    if (removed < removals_at_once) co_return result.value()[0].integer();
  }
}

}  // namespace sluice::features::shortlink
