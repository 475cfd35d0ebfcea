#pragma once

#include <atomic>

#include "sluice/net/loop.hpp"

namespace sluice {

// Lets the workers share a periodic job, so that the process does it once in each interval.
class PeriodicJob {
 public:
  // Ends when it is the caller's turn to do the job.
  Task<> wait_for_turn(Loop& loop, Duration interval) {
    for (Instant due = due_; Clock::now() < due || !due_.compare_exchange_strong(due, Clock::now() + interval);
         due = due_) {
      co_await sleep_until(loop, due);
    }
  }

 private:
  std::atomic<Instant> due_{};
};

}  // namespace sluice
