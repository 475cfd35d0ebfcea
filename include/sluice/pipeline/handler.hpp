#pragma once

#include <utility>

#include "sluice/base/task.hpp"

namespace sluice {

class Exchange;

enum class Verdict {
  next,     // Go on to the next handler.
  respond,  // Exchange::response is the reply, or the reply has been streamed.
  reroute,  // The URI has changed, so choose a location again.
  drop,     // Close the connection, and leave any reply unfinished.
};

// A verdict reached at once, which costs no coroutine frame, or a task that will reach one.
class [[nodiscard]] Step {
 public:
  Step(Verdict verdict) : verdict_(verdict) {}
  Step(Task<Verdict> task) : task_(std::move(task)) {}

  bool await_ready() const noexcept { return !task_.running(); }
  void await_suspend(std::coroutine_handle<> caller) const noexcept { task_.operator co_await().await_suspend(caller); }
  Verdict await_resume() const { return task_ ? task_.result() : verdict_; }

 private:
  Verdict verdict_ = Verdict::next;
  Task<Verdict> task_;
};

// A step of the rewrite, access or content phase. It is immutable and shared by all workers; what changes lives in
// the Exchange or behind a PerWorker handle.
class Handler {
 public:
  virtual ~Handler() = default;
  virtual Step run(Exchange& exchange) const = 0;
  // Changes the request's path and variables as run() would, with no other effect. Only the Router calls this.
  virtual Step predict(Exchange& /*exchange*/) const { return Verdict::next; }
};

// Runs when a route's reply is a default page. Returning Verdict::next leaves the reply as it is.
class ErrorPages {
 public:
  virtual ~ErrorPages() = default;
  virtual Verdict run(Exchange& exchange) const = 0;
  virtual bool covers(int status) const = 0;
};

// Runs in the log phase, after the reply has been sent. It never waits.
class LogHandler {
 public:
  virtual ~LogHandler() = default;
  virtual void run(Exchange& exchange) const = 0;
};

}  // namespace sluice
