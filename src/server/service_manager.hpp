#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "sluice/net/loop.hpp"

namespace sluice {

// Sends notifications to systemd. Outside a systemd unit, it does nothing.
class ServiceManager {
 public:
  // systemd's watchdog is notified only if `workers_are_responsive` returns true.
  ServiceManager(Loop& loop, std::function<bool()> workers_are_responsive);

  void ready();
  void reloading();
  void stopping();
  // Makes the successor the unit's main process. This process sends no notifications afterwards.
  void hand_over_to(pid_t successor);

 private:
  void tell(const std::string& state) const;
  void notify_watchdog();

  std::function<bool()> workers_are_responsive_;
  Duration watchdog_interval_{0};
  Timer watchdog_timer_;
  bool handed_over_ = false;
};

}  // namespace sluice
