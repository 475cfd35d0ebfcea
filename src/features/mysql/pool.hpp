#pragma once

#include <list>

#include "features/mysql/connection.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/net/idle_pool.hpp"

namespace sluice::features::mysql {

// One worker's connections to one database. Queries get connections in order of arrival.
class Pool {
 public:
  Pool(Loop& loop, std::shared_ptr<const Settings> settings)
      : loop_(loop), settings_(std::move(settings)), dispatch_(loop, [this] { serve_waiters(); }) {}

  Task<Result> run(const Query& query);

 private:
  class Lease;

  void serve_waiters();
  Task<> open();
  // Idle connections have no timeout here. The server closes them, and serve_waiters() notices.
  void keep(std::unique_ptr<Connection> connection) {
    idle_.put(std::move(connection), forever, settings_->connections);
  }

  Loop& loop_;
  std::shared_ptr<const Settings> settings_;
  IdlePool<std::unique_ptr<Connection>> idle_{loop_};
  std::size_t leased_ = 0;
  std::list<Lease*> waiters_;
  std::string last_failure_;
  Instant next_attempt_at_;
  Deferred dispatch_;
  TaskGroup connecting_;
};

}  // namespace sluice::features::mysql
