#pragma once

#include <vector>

#include "redis/monitor.hpp"

namespace sluice::redis {

// Waits until what one link has written is safe: on the replicas, or on the private server's disk. One wait is in
// flight at a time, and it serves every write that was answered before it began.
class GroupCommit {
 public:
  GroupCommit(Loop& loop, const Deployment& deployment, Link& link, const Monitor& monitor);

  // For the write whose reply has just come. `epoch` is the monitor's when it was sent.
  Task<bool> wait(std::uint64_t epoch, std::int64_t least_replicas);

  // The link's timeout must allow for this, since calls queue behind a WAIT.
  static constexpr Duration longest_block{300};

 private:
  struct Waiter {
    std::uint64_t connection;
    std::uint64_t epoch;
    std::int64_t least_replicas;
    Instant since;
    Completion<bool> completion;
  };

  Task<> run();
  Task<> await_disk(std::vector<Waiter> group);
  Task<> await_replicas(std::vector<Waiter> group);
  std::int64_t replicas_for(const Waiter& waiter) const;

  Loop& loop_;
  const Deployment& deployment_;
  Link& link_;
  const Monitor& monitor_;
  std::vector<Waiter> waiting_;
  Deferred start_;
  Task<> runner_;
};

}  // namespace sluice::redis
