#pragma once

#include <list>

#include "features/lua/program.hpp"
#include "sluice/base/log.hpp"

namespace sluice::features::lua {

class Run;
class Vm;

// One state's ngx.timer.
class Timers {
 public:
  explicit Timers(Vm& vm);
  ~Timers();

  // `function` is a reference, which this takes over.
  void add(const Run& setter, int function, Duration delay, bool repeats);
  // Runs every pending timer now, telling it that it is premature, and for the last time. False if that was done
  // before.
  bool hurry();

  bool are_hurried() const { return are_hurried_; }
  bool are_done() const { return pending_.empty() && running_count_ == 0; }
  std::size_t pending_count() const { return pending_.size(); }
  std::size_t running_count() const { return running_count_; }

 private:
  struct Call {
    int function;
    std::shared_ptr<const Site> site;
    const std::string* place;
  };
  struct Entry {
    Call call;
    std::optional<Duration> interval;
    std::optional<Timer> timer;
    bool is_premature = false;
  };

  void fire(std::list<Entry>::iterator entry);
  Task<> run(Call call, bool is_premature);

  Vm& vm_;
  std::list<Entry> pending_;
  std::size_t running_count_ = 0;
  bool are_hurried_ = false;
  LogThrottle complaints_;
  Deferred sweep_;
  std::list<Task<>> running_;
};

}  // namespace sluice::features::lua
