#pragma once

#include <cstddef>

#include <boost/intrusive/list.hpp>

#include "sluice/base/task.hpp"

namespace sluice {

// Owns tasks that nobody awaits. A task is freed as soon as it ends, and an exception from it is logged. Destroying
// the group cancels the tasks that are still running, so none of them may destroy it.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  ~TaskGroup() { cancel(); }

  template <class T>
  void spawn(Task<T> task) {
    if (task.running()) own(*this, std::move(task));
  }
  void cancel() {
    while (!members_.empty()) std::coroutine_handle<Member>::from_promise(members_.front()).destroy();
  }
  // Ends when no task is left. Only one caller may wait at a time.
  Task<> join() {
    while (!empty()) {
      Pending<bool> emptied;
      on_empty_ = Completion<bool>{emptied};
      co_await emptied;
    }
  }

  bool empty() const { return members_.empty(); }
  std::size_t size() const { return members_.size(); }

 private:
  struct Member;
  struct Owner {
    using promise_type = Member;
  };

  // The promise of a coroutine that holds one task, and frees itself when that task ends.
  struct Member : boost::intrusive::list_base_hook<> {
    struct Leave : std::suspend_always {
      void await_suspend(std::coroutine_handle<Member> self) const noexcept {
        TaskGroup& owner = self.promise().group;
        self.destroy();
        if (owner.empty()) owner.on_empty_.complete(true);
      }
    };

    template <class Argument>
    Member(TaskGroup& owner, Argument& /*task*/) : group(owner) {
      group.members_.push_back(*this);
    }
    ~Member() { group.members_.erase(group.members_.iterator_to(*this)); }
    static void* operator new(std::size_t size) { return allocate_recycled(size); }
    static void operator delete(void* block, std::size_t size) { release_recycled(block, size); }
    Owner get_return_object() const { return {}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    Leave final_suspend() const noexcept { return {}; }
    void return_void() const {}
    void unhandled_exception() const { detail::report_unawaited(std::current_exception()); }

    TaskGroup& group;
  };

  template <class T>
  static Owner own(TaskGroup& /*group*/, Task<T> task) {
    co_await task;
  }

  boost::intrusive::list<Member> members_;
  Completion<bool> on_empty_;
};

}  // namespace sluice
