#include "unit/support/fake_clock.hpp"

#include <atomic>

namespace {

std::atomic<sluice::Instant> fake_now;  // zero while the real clock is in use

}  // namespace

// The linker's --wrap option fixes these two names.
sluice::Instant real_now() __asm__("__real__ZNSt6chrono3_V212steady_clock3nowEv");
sluice::Instant wrapped_now() __asm__("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
sluice::Instant wrapped_now() { return fake_now.load() == sluice::Instant{} ? real_now() : fake_now.load(); }

namespace sluice {

FakeClock::FakeClock() { fake_now = real_now(); }
FakeClock::~FakeClock() { fake_now = Instant{}; }

void FakeClock::advance(Loop& loop, Duration time) {
  fake_now = fake_now.load() + time;
  // The kernel's timer knows nothing of the jump. Setting a timer that is overdue makes Asio look at all of them.
  const Task<> overdue = sleep_until(loop, Instant{});
  while (overdue.running()) loop.poll();
  loop.poll();
}

}  // namespace sluice
