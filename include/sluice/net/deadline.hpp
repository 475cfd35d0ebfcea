#pragma once

#include <optional>

#include "sluice/base/when_any.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

// Whether the task ends by the deadline. If it does not, it keeps running.
template <class T>
Task<bool> with_deadline(Loop& loop, const Task<T>& task, Instant deadline) {
  if (!task.running()) co_return true;
  const Task<> expiry = sleep_until(loop, deadline);
  when_any either{task, expiry};
  co_await either;
  co_return !task.running();
}

// Awaits a value, or returns nothing once the deadline has passed. After a timeout, the value's Completion does
// nothing. Declare `pending` in the coroutine that awaits this.
template <class T>
Task<std::optional<T>> with_deadline(Loop& loop, Pending<T>& pending, Instant deadline) {
  const Task<T> value = [](Pending<T>& awaited) -> Task<T> { co_return co_await awaited; }(pending);
  const bool is_in_time = co_await with_deadline(loop, value, deadline);
  if (!is_in_time) {
    pending.abandon();
    co_return std::nullopt;
  }
  co_return value.result();
}

}  // namespace sluice
