#include "redis/group_commit.hpp"

#include <algorithm>

namespace sluice::redis {
namespace {

constexpr Duration wait_command_timeout{100};
// The monitor needs this long to notice a silent replica and to ask the sentinels.
constexpr Duration time_to_notice{4000};

}  // namespace

GroupCommit::GroupCommit(Loop& loop, const Deployment& deployment, Connection& connection, const Monitor& monitor)
    : loop_(loop), deployment_(deployment), connection_(connection), monitor_(monitor), start_(loop, [this] {
        if (!runner_.running()) runner_ = run();
      }) {}

Task<bool> GroupCommit::wait(std::uint64_t epoch, std::int64_t min_replicas) {
  Pending<bool> safe;
  waiting_.push_back({connection_.generation(), epoch, min_replicas, Clock::now(), Completion<bool>{safe}});
  start_.schedule();
  const bool is_safe = co_await safe;
  co_return is_safe;
}

Task<> GroupCommit::run() {
  while (!waiting_.empty()) {
    std::vector<Waiter> group = std::exchange(waiting_, {});
    const Task<> round = deployment_.disk ? await_disk(std::move(group)) : await_replicas(std::move(group));
    co_await round;
  }
}

// Redis acknowledges a write even if appending it to the file failed. It then refuses PING until the append succeeds.
Task<> GroupCommit::await_disk(std::vector<Waiter> group) {
  const RedisWords ping{"PING"};
  const RedisResult pong = co_await connection_.call(ping);
  const std::uint64_t generation = connection_.generation();
  bool is_synced = false;
  if (pong.ok()) is_synced = co_await deployment_.disk->sync(loop_);
  if (pong.is_error("MISCONF") || (pong.ok() && !is_synced)) deployment_.alert_failing_disk();
  for (Waiter& waiter : group) {
    waiter.completion.complete(is_synced && waiter.generation == generation && waiter.min_replicas == 0);
  }
}

std::int64_t GroupCommit::replicas_for(const Waiter& waiter) const {
  const bool awaits_all = deployment_.settings.replica_timeout > Duration{0};
  return std::max(waiter.min_replicas, awaits_all ? monitor_.replicas_to_await() : 0);
}

Task<> GroupCommit::await_replicas(std::vector<Waiter> group) {
  std::int64_t most = 0;
  for (const Waiter& waiter : group) most = std::max(most, replicas_for(waiter));
  RedisWords wait{"WAIT"};
  wait.add(most).add(wait_command_timeout.count());
  const RedisResult answer = co_await connection_.call(wait);
  const std::uint64_t generation = connection_.generation();
  const std::int64_t reached = answer.value().integer();
  const Settings& settings = deployment_.settings;
  for (Waiter& waiter : group) {
    // WAIT covers only the writes of its own connection, and the monitor knows only the server that it last probed.
    const bool applies = answer.ok() && waiter.generation == generation && waiter.epoch == monitor_.epoch();
    const bool is_safe = applies && reached >= replicas_for(waiter);
    const Duration timeout =
        reached < waiter.min_replicas ? settings.timeout : settings.replica_timeout + time_to_notice;
    if (applies && !is_safe && monitor_.is_trusted() && Clock::now() - waiter.since < timeout) {
      waiting_.push_back(std::move(waiter));
      continue;
    }
    if (!is_safe && answer.outcome() == RedisResult::Outcome::replied) deployment_.alert_too_few_replicas();
    waiter.completion.complete(is_safe);
  }
}

}  // namespace sluice::redis
