#pragma once

#include "sluice/net/loop.hpp"

namespace sluice {

// While one exists, Clock::now() stands still and moves only when a test advances it.
class FakeClock {
 public:
  FakeClock();
  FakeClock(const FakeClock&) = delete;
  ~FakeClock();

  // Moves the time forward, and runs the timers of `loop` that fall due.
  void advance(Loop& loop, Duration time);
};

}  // namespace sluice
