#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>

#include "features/rate_limit/batch.hpp"

namespace sluice::features::rate_limit {

// One worker's way to the counts in one Redis. What one turn of the loop asks of one shard is one script call.
class RedisStore {
 public:
  enum class Result { done, not_done, unknown };

  // `last_refusal` is shared by the workers, so that the process logs a change once.
  RedisStore(Loop& loop, std::shared_ptr<Redis> redis, std::string name, std::atomic<Instant>& last_refusal);

  Redis& redis() const { return *redis_; }

  // The claims must be of one shard. When it is done, their readings are filled in.
  Task<Result> apply(Action action, Claims claims);
  Task<Result> apply(Action action, Claim& claim);
  void apply_unseen(Action action, Claim claim);
  // Ends when all that has been asked for has.
  Task<> finish();

 private:
  struct Answer {
    Result result;
    std::string_view reply;  // valid until the caller next waits
  };
  struct Call {
    Batch batch;
    std::vector<Completion<Answer>> callers;
  };

  Call& open_call(std::string_view key);
  void flush();
  Task<> send(Call call);
  Task<> ask_and_answer(Call& call);
  void note_health(const RedisResult& result);

  std::shared_ptr<Redis> redis_;
  std::string name_;
  std::atomic<Instant>& last_refusal_;
  std::map<int, std::list<Call>> unsent_;  // by shard
  std::list<Task<>> in_flight_;
  Deferred flush_;
};

}  // namespace sluice::features::rate_limit
