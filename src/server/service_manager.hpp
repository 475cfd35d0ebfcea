#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "sluice/net/loop.hpp"

namespace sluice {

// What systemd is told. Outside a unit, all of it does nothing.
class ServiceManager {
 public:
  // The watchdog is fed only when `workers_advance` says that they all have since it was last asked.
  ServiceManager(Loop& loop, std::function<bool()> workers_advance);

  void ready();
  void reloading();
  void stopping();
  // After this, nothing more is said: the unit is the successor's.
  void hand_over_to(pid_t successor);

 private:
  void tell(const std::string& state) const;
  void feed_watchdog();

  std::function<bool()> workers_advance_;
  Duration feeding_interval_{0};
  Timer next_feeding_;
  bool handed_over_ = false;
};

}  // namespace sluice
