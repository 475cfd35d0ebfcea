#include "features/rate_limit/migration.hpp"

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

// Format 1 joined a key's parts with no mark, and a script may give a parameter undecoded. So the text may mean itself,
// or any run of its pieces may be a parameter. Counts go to each meaning, and those that nobody has simply expire.
std::set<std::string> meanings_of(const std::string& old_text, const KeySpelling& spelling) {
  constexpr std::size_t most_cuts = 8;
  std::set<std::string> meanings{old_text};
  if (!spelling.has_parameter || is_plain_form_text(old_text)) return meanings;
  std::vector<std::size_t> cuts{0};
  for (std::size_t at = 1; at < old_text.size() && cuts.size() < most_cuts; ++at) {
    if (spelling.separators.find(old_text[at]) != std::string::npos) cuts.push_back(at);
  }
  cuts.push_back(old_text.size());
  for (auto from = cuts.begin(); from != cuts.end(); ++from) {
    for (auto to = from + 1; to != cuts.end(); ++to) {
      meanings.insert(old_text.substr(0, *from) + form_decoded(old_text.substr(*from, *to - *from)) +
                      old_text.substr(*to));
    }
  }
  return meanings;
}

}  // namespace

std::optional<PerWorker<Migration>> Migration::of(const Plan& plan, const RedisHandle& redis, Loader& loader) {
  const KeySpelling& spelling = plan.spelling;
  if (!spelling.is_secret && !spelling.has_query && !spelling.has_parameter) return std::nullopt;
  const std::string identity =
      fmt::format("{} {} {} {} {} {} {} {}", redis.identity, plan.key_start, plan.policy.limit, plan.policy.window,
                  spelling.is_secret, spelling.has_query, spelling.has_parameter, spelling.separators);
  const auto progress = loader.shared<Progress>(identity, [] { return std::make_shared<Progress>(); });
  const PerWorker<SharedLimits> limits = SharedLimits::in(redis, loader);
  return loader.per_worker<Migration>(identity, [limits, plan, progress](Worker& worker) {
    return std::make_shared<Migration>(worker.loop(), worker.share(limits), plan, progress);
  });
}

Migration::Migration(Loop& loop, std::shared_ptr<SharedLimits> limits, Plan plan, std::shared_ptr<Progress> progress)
    : loop_(loop),
      limits_(std::move(limits)),
      plan_(std::move(plan)),
      progress_(std::move(progress)),
      start_(limits_->store.redis().prefix() + plan_.key_start),
      record_(limits_->store.redis().prefix() + "format:limit:" + plan_.zone),
      task_(run()) {}

Migration::~Migration() {
  if (is_runner_) progress_->has_runner = false;
}

Task<> Migration::wait() {
  for (const Instant deadline = Clock::now() + longest_wait; holds_requests() && Clock::now() < deadline;) {
    co_await sleep_for(loop_, Duration{1});
  }
}

Task<> Migration::run() {
  while (!progress_->is_done) {
    is_runner_ = is_runner_ || !progress_->has_runner.exchange(true);
    Outcome outcome = Outcome::failed;
    if (is_runner_) {
      outcome = co_await try_once();
      progress_->is_done = outcome == Outcome::done;
      progress_->holds_requests = outcome == Outcome::in_other_hands;
      if (outcome == Outcome::done) handled_.clear();
    }
    co_await sleep_for(loop_, outcome == Outcome::in_other_hands ? pause_for_another_gateway : pause_after_failure);
  }
}

Task<Migration::Outcome> Migration::try_once() {
  Redis& redis = limits_->store.redis();
  const RedisWords lock{"SET", record_, "moving", "NX", "GET", "PX", lock_milliseconds};
  const RedisResult before = co_await redis.call(lock, record_);
  if (!before.ok()) co_return Outcome::failed;
  if (before.value().text() == format) co_return Outcome::done;
  if (!before.value().text().empty()) co_return Outcome::in_other_hands;
  progress_->holds_requests = true;
  const std::vector<std::string> servers = redis.keys_to_every_server();
  bool is_whole = !servers.empty();
  for (const std::string& server : servers) {
    if (is_whole) is_whole = co_await move_all(server);
  }
  const RedisWords finish = is_whole ? RedisWords{"SET", record_, format} : RedisWords{"DEL", record_};
  const RedisResult finished = co_await redis.call(finish, record_);
  co_return is_whole&& finished.ok() ? Outcome::done : Outcome::failed;
}

Task<bool> Migration::move_all(std::string server) {
  Redis& redis = limits_->store.redis();
  const std::string pattern = redis_pattern_for_prefix(start_);
  const RedisWords keep_lock{"PEXPIRE", record_, lock_milliseconds};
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
    if (cursor != "0") co_await redis.call(keep_lock, record_);
  } while (cursor != "0");
  co_return true;
}

Task<bool> Migration::move(std::string old_key) {
  const std::string old_name = old_key.substr(start_.size(), old_key.size() - start_.size() - 1);
  // An address and a digest have kept their names. A scan can also meet a key twice, or one that was made here.
  if (old_name.starts_with('!') || old_name.starts_with('#') || handled_.contains(old_key)) co_return true;
  Arena arena;
  std::set<std::string> keys;
  for (const std::string& meaning : meanings_of(percent_decoded(old_name), plan_.spelling)) {
    keys.insert(fmt::format("{}{}}}", start_, plan_.spelling.stored({meaning}, arena)));
  }
  const bool stays = keys.erase(old_key) > 0;
  if (keys.empty()) co_return true;
  handled_.insert(old_key);
  handled_.insert(keys.begin(), keys.end());
  Claim old{plan_.policy, old_key};
  const RedisStore::Result read = co_await limits_->store.apply(Action::read, old);
  bool is_moved = read == RedisStore::Result::done;
  for (const std::string& key : keys) {
    if (is_moved) is_moved = co_await add_count(key, old.reading);
  }
  if (!is_moved) handled_.erase(old_key);
  if (!is_moved || stays) co_return is_moved;
  const RedisWords remove{"UNLINK", old_key};
  co_await limits_->store.redis().call(remove, old_key);
  co_return true;
}

// Adding, rather than renaming, joins the spellings of one key, and works across the slots of a Cluster.
Task<bool> Migration::add_count(std::string key, Reading old) {
  RedisStore::Result result = RedisStore::Result::done;
  if (old.receipt > 0) {
    Claim override_limit{plan_.policy, key, old.quota, old.receipt};
    result = co_await limits_->store.apply(Action::set_limit, override_limit);
  }
  // Slots belong to requests, which end with the gateway that took them.
  if (result == RedisStore::Result::done && old.used > 0 && plan_.policy.algorithm != Algorithm::concurrency) {
    const bool is_on_the_clock = plan_.policy.algorithm == Algorithm::clock_window;
    const std::int64_t age = is_on_the_clock ? 0 : std::max<std::int64_t>(0, plan_.policy.window - old.reset);
    Claim count{plan_.policy, key, old.used, age};
    result = co_await limits_->store.apply(Action::add, count);
  }
  co_return result == RedisStore::Result::done;
}

}  // namespace sluice::features::rate_limit
