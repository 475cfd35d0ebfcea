#pragma once

#include <deque>
#include <functional>

#include "redis/client.hpp"
#include "redis/link.hpp"
#include "redis/monitor.hpp"

namespace sluice::redis {

// Finds the primary that a group of sentinels watches.
class Sentinels {
 public:
  // `on_moved` is called when they name another primary than the one last opened, which may still be taking writes.
  Sentinels(Loop& loop, const Deployment& deployment, std::function<void()> on_moved);

  // Asks each in turn, and believes an answer only if that server says that it is a primary.
  Task<Opened> open_primary();
  // Of the primary that was last opened. Any sentinel can deny it, and it takes most of them to confirm it.
  Task<Standing> ask_standing();

 private:
  struct Sentinel {
    Sentinel(Loop& loop, const Deployment& deployment, const Address& address);

    Dialer dialer;
    Link link;
  };

  Task<> watch();

  Loop& loop_;
  const Settings& settings_;
  Alerts& alerts_;
  std::function<void()> on_moved_;
  RedisWords question_;
  std::deque<Sentinel> sentinels_;
  std::optional<HostPort> primary_;
  std::optional<HostPort> former_primary_;
  Task<> watcher_;
};

}  // namespace sluice::redis
