// What a feature uses to add its calls to a request's trace.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "sluice/base/task.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {

using TraceId = std::array<std::uint64_t, 2>;

enum class Callee { upstream, redis, mysql };

// The trace context of a client's request, which its subrequests share.
struct Trace {
  static constexpr std::size_t most_calls = 128;

  struct Call {
    Callee callee;
    std::string name;
    std::uint64_t id;
    Instant started = Clock::now();
    Instant ended;
    std::string address;
    int status = 0;
    bool has_failed = false;
  };

  // Returns null unless the request is being recorded.
  static Trace* recording(const Exchange& exchange) {
    return sampled_on_this_thread == 0 ? nullptr : find_sampled(exchange);
  }
  // The result is random, and never 0.
  static std::uint64_t new_id();

  Trace() = default;
  Trace(const Trace&) = delete;
  ~Trace() { sampled_on_this_thread -= is_sampled_ ? 1 : 0; }

  bool is_sampled() const { return is_sampled_; }
  void sample() { sampled_on_this_thread += std::exchange(is_sampled_, true) ? 0 : 1; }
  // Tells whatever the request is passed to that this span is its parent.
  void inject(std::uint64_t span, Exchange& exchange) const;

  TraceId id{};
  std::uint64_t span_id = new_id();
  std::uint64_t parent_id = 0;
  bool parent_is_sampled = false;
  bool injects = false;
  bool is_decided = false;
  std::vector<Call> calls;
  std::size_t dropped_calls = 0;

 private:
  static Trace* find_sampled(const Exchange& exchange);

  static inline thread_local std::size_t sampled_on_this_thread = 0;
  bool is_sampled_ = false;
};

// Records a call from now until end(), or until this object is destroyed. It does nothing unless the request is
// recorded.
class CallSpan {
 public:
  CallSpan(const Exchange& exchange, Callee callee, std::string_view name) : trace_(Trace::recording(exchange)) {
    if (trace_) begin(callee, name);
  }
  CallSpan(const CallSpan&) = delete;
  ~CallSpan() { end(); }

  // Returns null unless the call is being recorded.
  Trace::Call* call() const { return trace_ ? &trace_->calls[index_] : nullptr; }
  void inject(Exchange& exchange) const {
    if (trace_ && trace_->injects) trace_->inject(call()->id, exchange);
  }
  void end(bool has_failed = false) {
    if (!trace_) return;
    call()->ended = Clock::now();
    call()->has_failed |= has_failed;
    trace_ = nullptr;
  }

 private:
  void begin(Callee callee, std::string_view name);

  Trace* trace_;
  std::size_t index_ = 0;
};

namespace detail {

template <class T>
Task<T> await_in_span(const Exchange& exchange, std::string_view name, Task<T> task) {
  CallSpan span{exchange, Callee::redis, name};
  T result = co_await task;
  if constexpr (requires { result.ok(); }) span.end(!result.ok());
  co_return result;
}

}  // namespace detail

// Records the wait for a task that asks Redis. A task that has ended already has asked nothing.
template <class T>
Task<T> traced_redis(const Exchange& exchange, std::string_view name, Task<T> task) {
  if (!Trace::recording(exchange) || !task.running()) return task;
  return detail::await_in_span(exchange, name, std::move(task));
}

}  // namespace sluice
