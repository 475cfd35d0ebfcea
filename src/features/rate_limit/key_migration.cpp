#include "features/rate_limit/key_migration.hpp"

#include <set>

#include <fmt/core.h>

#include "sluice/base/text.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr std::string_view format = "2";
constexpr std::string_view lock_milliseconds = "5000";
constexpr Duration longest_wait{3000};
constexpr Duration pause_for_another_gateway{20};
constexpr Duration pause_after_failure{1000};

// Returns every key that a format 1 name could stand for. Format 1 joined a key's parts without a delimiter, and a
// script may supply an undecoded parameter. So the name may be correct as it is, or any run of its pieces may need
// decoding. The count is copied to every candidate, and unused copies expire.
std::set<std::string> candidate_keys(const std::string& old_text, const KeyEncoding& encoding) {
  constexpr std::size_t most_cuts = 8;
  std::set<std::string> candidates{old_text};
  if (!encoding.has_parameter || is_plain_form_text(old_text)) return candidates;
  std::vector<std::size_t> cuts{0};
  for (std::size_t at = 1; at < old_text.size() && cuts.size() < most_cuts; ++at) {
    if (encoding.separators.find(old_text[at]) != std::string::npos) cuts.push_back(at);
  }
  cuts.push_back(old_text.size());
  for (auto from = cuts.begin(); from != cuts.end(); ++from) {
    for (auto to = from + 1; to != cuts.end(); ++to) {
      candidates.insert(old_text.substr(0, *from) + form_decoded(old_text.substr(*from, *to - *from)) +
                        old_text.substr(*to));
    }
  }
  return candidates;
}

}  // namespace

std::optional<PerWorker<KeyMigration>> KeyMigration::of(const Plan& plan, const RedisHandle& redis, Loader& loader) {
  const KeyEncoding& encoding = plan.encoding;
  if (!encoding.is_secret && !encoding.has_query && !encoding.has_parameter) return std::nullopt;
  const std::string identity =
      fmt::format("{} {} {} {} {} {} {} {}", redis.identity, plan.key_prefix, plan.policy.limit, plan.policy.window_ms,
                  encoding.is_secret, encoding.has_query, encoding.has_parameter, encoding.separators);
  const auto progress = loader.shared<Progress>(identity, [] { return std::make_shared<Progress>(); });
  const PerWorker<RedisZones> limits = RedisZones::for_redis(redis, loader);
  return loader.per_worker<KeyMigration>(identity, [limits, plan, progress](Worker& worker) {
    return std::make_shared<KeyMigration>(worker.loop(), worker.share(limits), plan, progress);
  });
}

KeyMigration::KeyMigration(Loop& loop, std::shared_ptr<RedisZones> limits, Plan plan,
                           std::shared_ptr<Progress> progress)
    : loop_(loop),
      limits_(std::move(limits)),
      plan_(std::move(plan)),
      progress_(std::move(progress)),
      key_prefix_(limits_->store.redis().prefix() + plan_.key_prefix),
      marker_key_(limits_->store.redis().prefix() + "format:limit:" + plan_.zone),
      task_(run()) {}

KeyMigration::~KeyMigration() {
  if (is_runner_) progress_->has_runner = false;
}

Task<> KeyMigration::wait() {
  for (const Instant deadline = Clock::now() + longest_wait; blocks_requests() && Clock::now() < deadline;) {
    co_await sleep_for(loop_, Duration{1});
  }
}

Task<> KeyMigration::run() {
  while (!progress_->is_done) {
    is_runner_ = is_runner_ || !progress_->has_runner.exchange(true);
    Outcome outcome = Outcome::failed;
    if (is_runner_) {
      outcome = co_await try_once();
      progress_->is_done = outcome == Outcome::done;
      progress_->blocks_requests = outcome == Outcome::locked_by_other_gateway;
      if (outcome == Outcome::done) handled_.clear();
    }
    co_await sleep_for(loop_,
                       outcome == Outcome::locked_by_other_gateway ? pause_for_another_gateway : pause_after_failure);
  }
}

Task<KeyMigration::Outcome> KeyMigration::try_once() {
  Redis& redis = limits_->store.redis();
  const RedisWords lock{"SET", marker_key_, "moving", "NX", "GET", "PX", lock_milliseconds};
  const RedisResult before = co_await redis.call(lock, marker_key_);
  if (!before.ok()) co_return Outcome::failed;
  if (before.value().text() == format) co_return Outcome::done;
  if (!before.value().text().empty()) co_return Outcome::locked_by_other_gateway;
  progress_->blocks_requests = true;
  // On Cluster, the first call can be answered before the slot map has arrived.
  const Instant deadline = Clock::now() + longest_wait;
  while (redis.routing_key_per_primary().empty() && Clock::now() < deadline) co_await sleep_for(loop_, Duration{5});
  const std::vector<std::string> servers = redis.routing_key_per_primary();
  bool all_moved = !servers.empty();
  for (const std::string& server : servers) {
    if (all_moved) all_moved = co_await move_all(server);
  }
  const RedisWords finish = all_moved ? RedisWords{"SET", marker_key_, format} : RedisWords{"DEL", marker_key_};
  const RedisResult finished = co_await redis.call(finish, marker_key_);
  co_return finished.ok() && all_moved ? Outcome::done : Outcome::failed;
}

Task<bool> KeyMigration::move_all(std::string server) {
  Redis& redis = limits_->store.redis();
  const std::string pattern = redis_pattern_for_prefix(key_prefix_);
  const RedisWords keep_lock{"PEXPIRE", marker_key_, lock_milliseconds};
  std::string cursor = "0";
  do {
    const RedisWords scan{"SCAN", cursor, "MATCH", pattern, "COUNT", "1000"};
    const RedisResult page = co_await redis.call(scan, server);
    if (!page.ok()) co_return false;
    cursor = page.value()[0].text();
    std::vector<Task<bool>> moves;
    for (std::size_t i = 0; i < page.value()[1].size(); ++i) {
      moves.push_back(move(std::string{page.value()[1][i].text()}));
    }
    for (const Task<bool>& one : moves) {
      const bool moved = co_await one;
      if (!moved) co_return false;
    }
    if (cursor != "0") co_await redis.call(keep_lock, marker_key_);
  } while (cursor != "0");
  co_return true;
}

Task<bool> KeyMigration::move(std::string old_key) {
  const std::string old_name = old_key.substr(key_prefix_.size(), old_key.size() - key_prefix_.size() - 1);
  // Addresses and digests have the same names in both formats. SCAN can also repeat a key or return a migrated key.
  if (old_name.starts_with('!') || old_name.starts_with('#') || handled_.contains(old_key)) co_return true;
  Arena arena;
  std::set<std::string> keys;
  for (const std::string& candidate : candidate_keys(percent_decoded(old_name), plan_.encoding)) {
    keys.insert(fmt::format("{}{}}}", key_prefix_, plan_.encoding.encode({candidate}, arena)));
  }
  const bool stays = keys.erase(old_key) > 0;
  if (keys.empty()) co_return true;
  handled_.insert(old_key);
  handled_.insert(keys.begin(), keys.end());
  Check old{plan_.policy, old_key};
  const RedisStore::Result read = co_await limits_->store.apply(Action::read, old);
  bool is_moved = read == RedisStore::Result::done;
  for (const std::string& key : keys) {
    if (is_moved) is_moved = co_await add_count(key, old.result);
  }
  if (!is_moved) handled_.erase(old_key);
  if (!is_moved || stays) co_return is_moved;
  const RedisWords remove{"UNLINK", old_key};
  co_await limits_->store.redis().call(remove, old_key);
  co_return true;
}

// Adds the count instead of renaming the key, which merges old encodings of one key and works across Cluster slots.
Task<bool> KeyMigration::add_count(std::string key, CheckResult old) {
  RedisStore::Result result = RedisStore::Result::done;
  if (old.receipt > 0) {
    Check override_limit{plan_.policy, key, old.quota, old.receipt};
    result = co_await limits_->store.apply(Action::set_limit, override_limit);
  }
  // Concurrency slots are not migrated, because their requests end with the gateway that took them.
  if (result == RedisStore::Result::done && old.used > 0 && plan_.policy.algorithm != Algorithm::concurrency) {
    const bool is_on_the_clock = plan_.policy.algorithm == Algorithm::clock_window;
    const std::int64_t age = is_on_the_clock ? 0 : std::max<std::int64_t>(0, plan_.policy.window_ms - old.reset_ms);
    Check count{plan_.policy, key, old.used, age};
    result = co_await limits_->store.apply(Action::add, count);
  }
  co_return result == RedisStore::Result::done;
}

}  // namespace sluice::features::rate_limit
