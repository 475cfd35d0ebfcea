#include "features/rate_limit/write_back.hpp"

#include "sluice/base/unix_time.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Duration pause{250};
constexpr std::size_t keys_at_once = 256;

}  // namespace

WriteBack::WriteBack(Loop& loop, RedisStore& redis, Watched& ever_watched)
    : loop_(loop), redis_(redis), ever_watched_(ever_watched) {
  const std::lock_guard lock{ever_watched_.mutex};
  std::erase_if(ever_watched_.stores, [](const auto& entry) { return entry.expired(); });
  for (const auto& known : ever_watched_.stores) {
    if (std::shared_ptr<LocalStore> store = known.lock()) stores_.insert(std::move(store));
  }
  task_ = run();
}

void WriteBack::watch(const std::shared_ptr<LocalStore>& store) {
  if (stores_.insert(store).second) {
    const std::lock_guard lock{ever_watched_.mutex};
    ever_watched_.stores.insert(store);
  }
  if (!task_.running()) task_ = run();
}

Task<> WriteBack::run() {
  while (!stores_.empty()) {
    co_await sleep_for(loop_, pause);
    for (auto place = stores_.begin(); place != stores_.end();) {
      bool more = true;
      while (more) more = co_await report_some(**place);
      place = (*place)->has_unreported() ? std::next(place) : stores_.erase(place);
    }
  }
}

// Writes one batch of usage to Redis, and returns true if another batch may be ready.
Task<bool> WriteBack::report_some(LocalStore& store) {
  const auto reachable = [&redis = redis_.redis()](std::string_view key) { return redis.available(key); };
  const std::vector<LocalStore::Unreported> usage = store.collect(unix_time<Duration>(), keys_at_once, reachable);
  std::vector<Check> checks;
  checks.reserve(usage.size());
  std::vector<Task<RedisStore::Result>> calls;
  calls.reserve(usage.size());
  for (const LocalStore::Unreported& one : usage) {
    checks.push_back({one.whole, one.key, one.amount, one.age_ms});
    calls.push_back(redis_.apply(Action::add, checks.back()));
  }
  bool more = usage.size() == keys_at_once;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const RedisStore::Result result = co_await calls[i];
    // An addition whose outcome is unknown is not repeated, since it could count twice.
    if (result == RedisStore::Result::not_done) store.put_back(usage[i]);
    more = more && result == RedisStore::Result::done;
  }
  co_return more;
}

}  // namespace sluice::features::rate_limit
