#pragma once

#include <deque>
#include <functional>

#include "redis/client.hpp"
#include "redis/connection.hpp"
#include "redis/monitor.hpp"

namespace sluice::redis {

// Finds the primary that a group of sentinels watches.
class Sentinels {
 public:
  // `on_moved` is called when the sentinels name a new primary. The old primary may still be accepting writes.
  Sentinels(Loop& loop, const Deployment& deployment, std::function<void()> on_moved);

  // Asks each sentinel in turn, and connects to the first named server that confirms that it is a primary.
  Task<ConnectResult> open_primary();
  // Asks whether the last opened server is still the primary. One sentinel can deny that, but confirming needs a
  // majority.
  Task<PrimaryStatus> query_primary_status();

 private:
  struct Sentinel {
    Sentinel(Loop& loop, const Deployment& deployment, const Address& address);

    Dialer dialer;
    Connection connection;
  };

  Task<> watch();

  Loop& loop_;
  const Settings& settings_;
  Alerts& alerts_;
  std::function<void()> on_moved_;
  RedisWords address_query_;
  std::deque<Sentinel> sentinels_;
  std::optional<HostPort> primary_;
  std::optional<HostPort> former_primary_;
  Task<> watcher_;
};

}  // namespace sluice::redis
