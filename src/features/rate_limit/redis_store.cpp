#include "features/rate_limit/redis_store.hpp"

#include "sluice/base/log.hpp"

namespace sluice::features::rate_limit {

RedisStore::RedisStore(Loop& loop, std::shared_ptr<Redis> redis, std::string name, std::atomic<Instant>& last_refusal)
    : redis_(std::move(redis)),
      name_(std::move(name)),
      last_refusal_(last_refusal),
      flush_(loop, [this] { flush(); }) {}

RedisStore::Call& RedisStore::open_call(std::string_view key) {
  std::list<Call>& calls = unsent_[redis_->shard_of(key)];
  if (calls.empty() || calls.back().batch.full()) calls.emplace_back();
  flush_.schedule();
  return calls.back();
}

Task<RedisStore::Result> RedisStore::apply(Action action, Claims claims) {
  if (!redis_->available(claims[0]->key)) co_return Result::not_done;
  Call& call = open_call(claims[0]->key);
  const Batch::Place place = call.batch.add(action, claims);
  Pending<Answer> pending;
  call.callers.emplace_back(pending);
  const Answer answer = co_await pending;
  if (answer.result == Result::done) Batch::read(answer.reply, place, claims);
  co_return answer.result;
}

Task<RedisStore::Result> RedisStore::apply(Action action, Claim& claim) {
  Claim* const only = &claim;
  const Claims claims{&only, 1};
  const Result result = co_await apply(action, claims);
  co_return result;
}

void RedisStore::apply_unseen(Action action, Claim claim) {
  Claim* const only = &claim;
  if (redis_->available(claim.key)) open_call(claim.key).batch.add(action, {&only, 1});
}

void RedisStore::flush() {
  // Calls mostly end in order, and none outlasts the timeout.
  while (!in_flight_.empty() && !in_flight_.front().running()) in_flight_.pop_front();
  for (auto& [shard, calls] : std::exchange(unsent_, {})) {
    for (Call& call : calls) in_flight_.push_back(send(std::move(call)));
  }
}

Task<> RedisStore::send(Call call) {
  try {
    co_await ask_and_answer(call);
  } catch (const std::exception&) {
    for (Completion<Answer>& caller : call.callers) caller.fail(std::current_exception());
  }
}

Task<> RedisStore::ask_and_answer(Call& call) {
  RedisWords arguments;
  arguments.add(call.batch.argument());
  const RedisResult result = co_await redis_->run(Batch::script(), call.batch.keys(), arguments);
  note_health(result);

  const std::string_view reply = result.value().text();
  Answer answer{Result::unknown, reply};
  if (result.ok() && reply.size() == call.batch.reply_size()) {
    answer.result = Result::done;
  } else if (result.nothing_ran()) {
    answer.result = Result::not_done;
  }
  for (Completion<Answer>& caller : call.callers) caller.complete(answer);
}

Task<> RedisStore::finish() {
  flush();
  const std::list<Task<>> calls = std::exchange(in_flight_, {});
  for (const Task<>& call : calls) co_await call;
}

// The client reports a Redis that does not answer. This is for one that answers with errors. On Cluster other nodes
// go on counting meanwhile, so it is over only when there has been none for a while.
void RedisStore::note_health(const RedisResult& result) {
  constexpr Duration quiet_spell{5000};
  if (result.outcome() != RedisResult::Outcome::replied) return;
  if (!result.ok()) {
    if (last_refusal_.exchange(Clock::now()) != Instant{}) return;
    return log(Level::error, "redis \"{}\" refuses to count rate limits, so on_error applies: {}", name_,
               result.failure());
  }
  Instant last = last_refusal_;
  if (last != Instant{} && Clock::now() - last > quiet_spell && last_refusal_.compare_exchange_strong(last, {})) {
    log(Level::notice, "redis \"{}\" counts rate limits again", name_);
  }
}

}  // namespace sluice::features::rate_limit
