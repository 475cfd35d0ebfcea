#include "redis/group_commit.hpp"

#include <algorithm>

namespace sluice::redis {
namespace {

constexpr Duration one_wait{100};
// For the monitor to find a replica silent, and to ask the sentinels.
constexpr Duration time_to_notice{4000};

}  // namespace

GroupCommit::GroupCommit(Loop& loop, const Deployment& deployment, Link& link, const Monitor& monitor)
    : loop_(loop), deployment_(deployment), link_(link), monitor_(monitor), start_(loop, [this] {
        if (!runner_.running()) runner_ = run();
      }) {}

Task<bool> GroupCommit::wait(std::uint64_t epoch, std::int64_t least_replicas) {
  Pending<bool> safe;
  waiting_.push_back({link_.connection(), epoch, least_replicas, Clock::now(), Completion<bool>{safe}});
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

// Redis answers a write even if it could not add it to its file. From then on it refuses PING, until it has.
Task<> GroupCommit::await_disk(std::vector<Waiter> group) {
  const RedisWords ping{"PING"};
  const RedisResult pong = co_await link_.call(ping);
  const std::uint64_t connection = link_.connection();
  bool is_synced = false;
  if (pong.ok()) is_synced = co_await deployment_.disk->sync(loop_);
  if (pong.is_error("MISCONF") || (pong.ok() && !is_synced)) deployment_.note_failing_disk();
  for (Waiter& waiter : group) {
    waiter.completion.complete(is_synced && waiter.connection == connection && waiter.least_replicas == 0);
  }
}

std::int64_t GroupCommit::replicas_for(const Waiter& waiter) const {
  const bool awaits_all = deployment_.settings.replica_timeout > Duration{0};
  return std::max(waiter.least_replicas, awaits_all ? monitor_.replicas_to_await() : 0);
}

Task<> GroupCommit::await_replicas(std::vector<Waiter> group) {
  std::int64_t most = 0;
  for (const Waiter& waiter : group) most = std::max(most, replicas_for(waiter));
  RedisWords wait{"WAIT"};
  wait.add(most).add(one_wait.count());
  const RedisResult answer = co_await link_.call(wait);
  const std::uint64_t connection = link_.connection();
  const std::int64_t reached = answer.value().integer();
  const Settings& settings = deployment_.settings;
  for (Waiter& waiter : group) {
    // WAIT speaks only of its own connection, and the monitor only of the server that it last saw.
    const bool applies = answer.ok() && waiter.connection == connection && waiter.epoch == monitor_.epoch();
    const bool is_safe = applies && reached >= replicas_for(waiter);
    const Duration patience =
        reached < waiter.least_replicas ? settings.timeout : settings.replica_timeout + time_to_notice;
    if (applies && !is_safe && monitor_.is_trusted() && Clock::now() - waiter.since < patience) {
      waiting_.push_back(std::move(waiter));
      continue;
    }
    if (!is_safe && answer.outcome() == RedisResult::Outcome::replied) deployment_.note_too_few_replicas();
    waiter.completion.complete(is_safe);
  }
}

}  // namespace sluice::redis
