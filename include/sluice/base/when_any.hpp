#pragma once

#include <coroutine>
#include <tuple>

#include "sluice/base/task.hpp"

namespace sluice {

// Awaits the first of several tasks to end, and leaves the others running. Each argument is a task or a vector of
// tasks, and must outlive the wait. Ask `running()` afterwards to learn which has ended.
template <class... Tasks>
class when_any {
 public:
  explicit when_any(const Tasks&... tasks) : tasks_(tasks...) {}
  when_any(const when_any&) = delete;
  ~when_any() { await_resume(); }

  bool await_ready() const {
    bool has_ended = false;
    for_each([&has_ended](const auto& task) { has_ended = has_ended || !task.running(); });
    return has_ended;
  }
  void await_suspend(std::coroutine_handle<> waiter) {
    is_waiting_ = true;
    for_each([waiter](const auto& task) { task.resume_at_end(waiter); });
  }
  void await_resume() {
    if (std::exchange(is_waiting_, false))
      for_each([](const auto& task) { task.resume_at_end(std::noop_coroutine()); });
  }

 private:
  template <class Visit>
  void for_each(Visit visit) const {
    const auto visit_all = [&visit](const auto& argument) {
      if constexpr (requires { argument.begin(); }) {
        for (const auto& task : argument) visit(task);
      } else {
        visit(argument);
      }
    };
    std::apply([&visit_all](const auto&... arguments) { (visit_all(arguments), ...); }, tasks_);
  }

  std::tuple<const Tasks&...> tasks_;
  bool is_waiting_ = false;
};

}  // namespace sluice
