#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace sluice {

// Allocates from a per-thread free list of small blocks, so that a warm request does not call malloc.
void* allocate_recycled(std::size_t size);
void release_recycled(void* block, std::size_t size) noexcept;

namespace detail {

void report_unawaited(const std::exception_ptr& exception) noexcept;

struct PromiseBase {
  struct ResumeCaller {
    bool await_ready() const noexcept { return false; }
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) const noexcept {
      return self.promise().caller;
    }
    void await_resume() const noexcept {}
  };

  ~PromiseBase() {
    if (exception) report_unawaited(exception);
  }
  static void* operator new(std::size_t size) { return allocate_recycled(size); }
  static void operator delete(void* block, std::size_t size) { release_recycled(block, size); }
  std::suspend_never initial_suspend() const noexcept { return {}; }
  ResumeCaller final_suspend() const noexcept { return {}; }
  void unhandled_exception() { exception = std::current_exception(); }
  void rethrow() {
    if (exception) std::rethrow_exception(std::exchange(exception, nullptr));
  }

  std::coroutine_handle<> caller = std::noop_coroutine();
  std::exception_ptr exception;
};

template <class T>
struct Promise : PromiseBase {
  void return_value(T result) { value.emplace(std::move(result)); }
  T take() {
    rethrow();
    return std::move(*value);
  }
  std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
  void return_void() const {}
  void take() { rethrow(); }
};

}  // namespace detail

// A coroutine that starts at once and belongs to one thread. Destroying the task cancels it: its wait is abandoned and
// its locals are destroyed. A task must not be destroyed by code that it is itself running.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::Promise<T> {
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
  };

  Task() = default;
  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  Task& operator=(Task&& other) noexcept {
    Task previous{std::exchange(frame_, std::exchange(other.frame_, nullptr))};
    return *this;
  }
  ~Task() {
    if (frame_) frame_.destroy();
  }

  explicit operator bool() const { return static_cast<bool>(frame_); }
  bool running() const { return frame_ && !frame_.done(); }

  // The awaiter is a separate type, because g++ 12 would try to copy a task that is awaited through a reference.
  struct Awaiter {
    bool await_ready() const noexcept { return frame.done(); }
    void await_suspend(std::coroutine_handle<> caller) const noexcept { frame.promise().caller = caller; }
    T await_resume() const { return frame.promise().take(); }
    std::coroutine_handle<promise_type> frame;
  };
  Awaiter operator co_await() const { return {frame_}; }
  // Sets the coroutine that is resumed when a running task ends.
  void resume_at_end(std::coroutine_handle<> waiter) const {
    if (frame_) frame_.promise().caller = waiter;
  }
  // Returns the result of a task that has ended, or rethrows its exception.
  T result() const { return frame_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

template <class T>
class Completion;

// A value that a task awaits, and that other code on its thread supplies through a Completion. Either end may be
// destroyed first.
template <class T>
class Pending {
 public:
  Pending() = default;
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() { abandon(); }

  // Disconnects the Completion, so that completing it does nothing.
  void abandon() {
    if (completion_) std::exchange(completion_, nullptr)->pending_ = nullptr;
  }

  struct Awaiter {
    bool await_ready() const noexcept { return pending->value_ || pending->exception_; }
    void await_suspend(std::coroutine_handle<> waiter) const noexcept { pending->waiter_ = waiter; }
    T await_resume() const {
      if (pending->exception_) std::rethrow_exception(pending->exception_);
      return std::move(*pending->value_);
    }
    Pending* pending;
  };
  Awaiter operator co_await() { return {this}; }

 private:
  friend class Completion<T>;

  Completion<T>* completion_ = nullptr;
  std::coroutine_handle<> waiter_;
  std::optional<T> value_;
  std::exception_ptr exception_;
};

template <class T>
class Completion {
 public:
  Completion() = default;
  explicit Completion(Pending<T>& pending) { link(&pending); }
  Completion(Completion&& other) noexcept { link(other.unlink()); }
  Completion& operator=(Completion&& other) noexcept {
    unlink();
    link(other.unlink());
    return *this;
  }
  ~Completion() { unlink(); }

  bool awaited() const { return pending_ != nullptr; }

  // Runs the waiting task before it returns. Does nothing if that task has been cancelled.
  void complete(T value) {
    Pending<T>* pending = unlink();
    if (!pending) return;
    pending->value_.emplace(std::move(value));
    if (pending->waiter_) pending->waiter_.resume();
  }

  // Resumes the waiting task as complete() does, but with an exception.
  void fail(const std::exception_ptr& exception) {
    Pending<T>* pending = unlink();
    if (!pending) return;
    pending->exception_ = exception;
    if (pending->waiter_) pending->waiter_.resume();
  }

 private:
  friend class Pending<T>;

  void link(Pending<T>* pending) {
    pending_ = pending;
    if (pending_) pending_->completion_ = this;
  }
  Pending<T>* unlink() {
    if (pending_) pending_->completion_ = nullptr;
    return std::exchange(pending_, nullptr);
  }

  Pending<T>* pending_ = nullptr;
};

}  // namespace sluice
