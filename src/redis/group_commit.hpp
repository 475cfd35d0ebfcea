#pragma once

#include <vector>

#include "redis/monitor.hpp"

namespace sluice::redis {

// Waits until one connection's writes have reached the replicas or the private server's disk. One wait is in flight at
// a time, and it covers every write that was answered before the wait began.
class GroupCommit {
 public:
  GroupCommit(Loop& loop, const Deployment& deployment, Connection& connection, const Monitor& monitor);

  // Returns whether the write that was just answered became durable. `epoch` is the monitor's epoch at sending time.
  Task<bool> wait(std::uint64_t epoch, std::int64_t min_replicas);

  // Calls can queue behind a WAIT for this long, so the connection's timeout must allow for it.
  static constexpr Duration longest_block{300};

 private:
  struct Waiter {
    std::uint64_t generation;
    std::uint64_t epoch;
    std::int64_t min_replicas;
    Instant since;
    Completion<bool> completion;
  };

  Task<> run();
  Task<> await_disk(std::vector<Waiter> group);
  Task<> await_replicas(std::vector<Waiter> group);
  std::int64_t replicas_for(const Waiter& waiter) const;

  Loop& loop_;
  const Deployment& deployment_;
  Connection& connection_;
  const Monitor& monitor_;
  std::vector<Waiter> waiting_;
  Deferred start_;
  Task<> runner_;
};

}  // namespace sluice::redis
