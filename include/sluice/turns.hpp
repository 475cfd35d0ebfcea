#pragma once

#include <atomic>

#include "sluice/loop.hpp"

namespace sluice {

// Lets the workers share a periodic job, so that the process does it once in each interval.
class Turns {
 public:
  // Ends when it falls to the caller to do the job.
  Task<> wait(Loop& loop, Duration interval) {
    for (Instant due = due_; Clock::now() < due || !due_.compare_exchange_strong(due, Clock::now() + interval);
         due = due_) {
      co_await sleep_for(loop, std::chrono::ceil<Duration>(due - Clock::now()));
    }
  }

 private:
  std::atomic<Instant> due_{};
};

}  // namespace sluice
