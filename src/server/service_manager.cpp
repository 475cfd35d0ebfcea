#include "server/service_manager.hpp"

#include <systemd/sd-daemon.h>

#include "sluice/base/log.hpp"

namespace sluice {

ServiceManager::ServiceManager(Loop& loop, std::function<bool()> workers_are_responsive)
    : workers_are_responsive_(std::move(workers_are_responsive)), watchdog_timer_(loop, [this] { notify_watchdog(); }) {
  std::uint64_t microseconds = 0;
  if (::sd_watchdog_enabled(0, &microseconds) <= 0) return;
  // The interval is a quarter of the timeout, so that a worker may be late twice.
  watchdog_interval_ = std::chrono::ceil<Duration>(std::chrono::microseconds{microseconds / 4});
  watchdog_timer_.set(watchdog_interval_);
}

void ServiceManager::tell(const std::string& state) const {
  if (!handed_over_) ::sd_notify(0, state.c_str());
}

void ServiceManager::ready() { tell("READY=1"); }
void ServiceManager::stopping() { tell("STOPPING=1"); }

void ServiceManager::reloading() {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch());
  tell(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()));
}

void ServiceManager::hand_over_to(pid_t successor) {
  tell(fmt::format("MAINPID={}", successor));
  handed_over_ = true;
}

void ServiceManager::notify_watchdog() {
  if (workers_are_responsive_()) tell("WATCHDOG=1");
  watchdog_timer_.set(watchdog_interval_);
}

}  // namespace sluice
