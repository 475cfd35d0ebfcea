#pragma once

#include <functional>
#include <memory>

#include "sluice/base/clock.hpp"
#include "sluice/base/task.hpp"

namespace sluice {

// One thread's event loop. Only post() and stop() may be called from other threads.
class Loop {
 public:
  struct Impl;

  Loop();
  ~Loop();

  void run();
  void stop();
  void post(std::function<void()> work);
  // Runs a task detached from its caller. Shutdown waits for it, so final flushes complete.
  void detach(Task<> task);
  // Runs the loop until the detached tasks have ended, and cancels any that outlast the timeout. Call it after run().
  void finish(Duration timeout);
  // Runs the handlers that are ready, without waiting for more.
  void poll();
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// Work that runs once the events of this turn of the loop have been handled, which is how calls are batched.
class Deferred {
 public:
  Deferred(Loop& loop, std::function<void()> work) : loop_(loop), work_(std::move(work)) {}
  Deferred(const Deferred&) = delete;
  Deferred& operator=(const Deferred&) = delete;
  ~Deferred();

  void schedule();

 private:
  friend struct Loop::Impl;

  Loop& loop_;
  std::function<void()> work_;
  bool scheduled_ = false;
};

// A one-shot timer. Postponing or cancelling it costs only one memory write. Its callback may destroy it.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_expiry);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  void set(Instant deadline);
  void set(Duration delay) { set(Clock::now() + delay); }
  void cancel();

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

Task<> sleep_until(Loop& loop, Instant deadline);
inline Task<> sleep_for(Loop& loop, Duration delay) { return sleep_until(loop, Clock::now() + delay); }

}  // namespace sluice
