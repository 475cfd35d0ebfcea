#include "features/rate_limit/redis_store.hpp"

#include "sluice/base/log.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr int most_unanswered_calls = 2;
constexpr Duration longest_hold{1};

}  // namespace

RedisStore::RedisStore(Loop& loop, std::shared_ptr<Redis> redis, std::string name, std::atomic<Instant>& last_error)
    : loop_(loop),
      redis_(std::move(redis)),
      name_(std::move(name)),
      last_error_(last_error),
      flush_(loop, [this] { flush(true); }),
      hold_(loop, [this] {
        is_holding_ = false;
        flush(false);
      }) {}

RedisStore::Call& RedisStore::open_call(std::string_view key) {
  std::list<Call>& calls = unsent_[redis_->shard_of(key)];
  if (calls.empty() || calls.back().batch.full()) calls.emplace_back();
  flush_.schedule();
  return calls.back();
}

Task<RedisStore::Result> RedisStore::apply(Action action, Checks checks) {
  const bool is_durable = is_durable_change(action, *checks[0]);
  if (!is_durable && !redis_->available(checks[0]->key)) co_return Result::not_done;
  Call& call = open_call(checks[0]->key);
  const Batch::Position position = call.batch.add(action, checks);
  Pending<Answer> pending;
  call.callers.emplace_back(pending);
  const Answer answer = co_await pending;
  if (answer.result == Result::done) Batch::read(answer.reply, position, checks);
  co_return is_durable&& answer.result == Result::not_done ? Result::unknown : answer.result;
}

Task<RedisStore::Result> RedisStore::apply(Action action, Check& check) {
  Check* const only = &check;
  const Checks checks{&only, 1};
  const Result result = co_await apply(action, checks);
  co_return result;
}

void RedisStore::apply_in_background(Action action, Check check) {
  Check* const only = &check;
  if (is_durable_change(action, check) || redis_->available(check.key))
    open_call(check.key).batch.add(action, {&only, 1});
}

bool RedisStore::is_in_order(std::string_view key) const {
  return redis_->available(key) && !recovering_shards_.contains(redis_->shard_of(key));
}

void RedisStore::flush(bool may_hold) {
  for (auto& [shard, calls] : std::exchange(unsent_, {})) {
    if (may_hold && unanswered_calls_[shard] >= most_unanswered_calls && !calls.front().batch.full()) {
      // A call that fails at once resumes its callers, which may have queued more for this shard.
      unsent_[shard].splice(unsent_[shard].begin(), calls);
    }
    for (Call& call : calls) in_flight_.spawn(send(std::move(call), shard));
  }
  if (unsent_.empty()) {
    hold_.cancel();
  } else if (!is_holding_) {
    hold_.set(longest_hold);
  }
  is_holding_ = !unsent_.empty();
}

Task<> RedisStore::send(Call call, int shard) {
  try {
    co_await run_batch(call, shard);
  } catch (const std::exception&) {
    for (Completion<Answer>& caller : call.callers) caller.fail(std::current_exception());
  }
}

Task<> RedisStore::run_batch(Call& call, int shard) {
  Batch& batch = call.batch;
  std::optional<Journal::Entry> entry;
  if (batch.has_durable_takes() || batch.has_durable_changes()) {
    entry.emplace(journal_, *redis_, batch.keys()[0]);
    batch.seal(entry->redis_key, entry->sequence);
  }
  RedisWords arguments;
  arguments.add(batch.argument());
  ++unanswered_calls_[shard];
  const RedisResult result = co_await redis_->run(Batch::script(), call.batch.keys(), arguments);
  --unanswered_calls_[shard];
  if (is_holding_) flush_.schedule();
  log_health_change(result);

  const std::string_view reply = result.value().text();
  Answer answer{Result::unknown, reply};
  if (result.ok() && reply.size() == call.batch.reply_size()) {
    answer.result = Result::done;
  } else if (result.nothing_ran()) {
    answer.result = Result::not_done;
  }
  // The recovery starts first, so that the callers see that the shard is not in order.
  const bool is_in_doubt =
      answer.result == Result::unknown || (answer.result == Result::not_done && batch.has_durable_changes());
  const Task<> recovery = entry && is_in_doubt ? recover(batch, shard) : Task<>{};
  for (Completion<Answer>& caller : call.callers) caller.complete(answer);
  if (recovery) co_await recovery;
}

Task<> RedisStore::recover(const Batch& batch, int shard) {
  // The journal outlasts these tries.
  constexpr Duration longest_recovery = std::chrono::hours{1};
  constexpr Duration time_between_tries{100};
  constexpr std::size_t most_recoveries = 10'000;
  const auto place = recovering_shards_.insert(shard);
  RedisWords arguments;
  arguments.add(batch.argument(true));
  bool is_done = false;
  for (const Instant deadline = Clock::now() + longest_recovery;
       !is_done && Clock::now() < deadline && recovering_shards_.size() <= most_recoveries;) {
    co_await sleep_for(loop_, time_between_tries);
    if (!redis_->available(batch.keys()[0])) continue;
    const RedisResult result = co_await redis_->run(Batch::script(), batch.keys(), arguments);
    is_done = result.ok();
  }
  recovering_shards_.erase(place);
  if (!is_done) log(Level::error, "some reservations could not be settled in redis \"{}\", so they stand", name_);
}

Task<> RedisStore::finish() {
  flush(false);
  co_await in_flight_.join();
}

// Logs when Redis answers with errors; the client already logs a Redis that does not answer. Recovery is logged only
// after a period without errors, because other Cluster nodes keep answering while one fails.
void RedisStore::log_health_change(const RedisResult& result) {
  constexpr Duration recovery_time{5000};
  if (result.outcome() != RedisResult::Outcome::replied) return;
  if (!result.ok()) {
    if (last_error_.exchange(Clock::now()) != Instant{}) return;
    return log(Level::error, "redis \"{}\" refuses to count rate limits, so on_error applies: {}", name_,
               result.failure());
  }
  Instant last = last_error_;
  if (last != Instant{} && Clock::now() - last > recovery_time && last_error_.compare_exchange_strong(last, {})) {
    log(Level::notice, "redis \"{}\" counts rate limits again", name_);
  }
}

}  // namespace sluice::features::rate_limit
