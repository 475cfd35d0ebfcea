#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "features/rate_limit/batch.hpp"
#include "features/rate_limit/journal.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::rate_limit {

// One worker's access to the counts in one Redis. All actions for one shard in one loop iteration share a script call.
// While a shard is busy with earlier calls, the next one gathers for a little longer. A loaded Redis therefore gets
// fewer and larger calls, which cost it less for each request.
class RedisStore {
 public:
  enum class Result { done, not_done, unknown };

  // The workers share `last_error`, so that the process logs each failure and recovery once.
  RedisStore(Loop& loop, std::shared_ptr<Redis> redis, std::string name, std::atomic<Instant>& last_error);

  Redis& redis() const { return *redis_; }

  // A durable change is carried out later if it fails, so its result is never `not_done`.
  // All keys must be in one shard. If the result is `done`, each check's result has been filled in.
  Task<Result> apply(Action action, Checks checks);
  Task<Result> apply(Action action, Check& check);
  void apply_in_background(Action action, Check check);

  // Whether the key's server is answering, and no batch for it is being recovered.
  bool is_in_order(std::string_view key) const;
  // Sends the queued actions, and waits until every call has ended.
  Task<> finish();

 private:
  struct Answer {
    Result result;
    std::string_view reply;  // The reply is valid until the caller next suspends.
  };
  struct Call {
    Batch batch{unix_time<Duration>()};
    std::vector<Completion<Answer>> callers;
  };

  Call& open_call(std::string_view key);
  void flush(bool may_hold);
  Task<> send(Call call, int shard);
  Task<> run_batch(Call& call, int shard);
  Task<> recover(const Batch& batch, int shard);
  void log_health_change(const RedisResult& result);

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::string name_;
  std::atomic<Instant>& last_error_;
  std::map<int, std::list<Call>> unsent_;  // The key is the shard number.
  std::map<int, int> unanswered_calls_;    // They are counted by shard.
  Journal journal_;
  std::multiset<int> recovering_shards_;
  TaskGroup in_flight_;
  Deferred flush_;
  Timer hold_;
  bool is_holding_ = false;
};

}  // namespace sluice::features::rate_limit
