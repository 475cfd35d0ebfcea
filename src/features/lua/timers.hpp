#pragma once

#include <list>

#include "features/lua/main_config.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/task_group.hpp"

namespace sluice::features::lua {

class ScriptRun;
class Vm;

// The pending and running ngx.timer callbacks of one VM.
class Timers {
 public:
  explicit Timers(Vm& vm) : vm_(vm) {}

  // Takes ownership of `function`, which is a registry reference.
  void add(const ScriptRun& creator, int function, Duration delay, bool repeats);
  // Fires every pending timer now and for the last time, with `premature` set. Returns false if this was already done.
  bool expire_prematurely();

  bool is_exiting() const { return is_exiting_; }
  bool is_idle() const { return pending_.empty() && running_count_ == 0; }
  std::size_t pending_count() const { return pending_.size(); }
  std::size_t running_count() const { return running_count_; }

 private:
  struct Callback {
    int function;
    std::shared_ptr<const LocationConfig> location;
    const std::string* label;
  };
  struct Entry {
    Callback callback;
    std::optional<Duration> interval;
    std::optional<Timer> timer;
    bool is_premature = false;
  };

  void fire(std::list<Entry>::iterator entry);
  Task<> run(Callback callback, bool is_premature);

  Vm& vm_;
  std::list<Entry> pending_;
  // Unlike running_.size(), this includes a callback that has not yet waited.
  std::size_t running_count_ = 0;
  bool is_exiting_ = false;
  LogThrottle log_throttle_;
  TaskGroup running_;
};

}  // namespace sluice::features::lua
