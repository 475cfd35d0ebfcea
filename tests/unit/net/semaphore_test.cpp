#include "sluice/net/semaphore.hpp"

#include <string>

#include <gtest/gtest.h>

#include "unit/support/fake_clock.hpp"

namespace sluice {
namespace {

class Semaphores : public testing::Test {
 protected:
  // Logs the name once the permit is acquired, and holds the permit until the task is destroyed. A timeout is logged
  // as the name followed by "!".
  Task<> hold(char name, Duration timeout = Duration{1000}) {
    Semaphore::Permit permit{semaphore, timeout};
    const bool is_acquired = co_await permit.acquired;
    events += name;
    if (is_acquired) {
      co_await sleep_for(loop, forever);
    } else {
      events += '!';
    }
  }
  void advance(int milliseconds) { clock.advance(loop, Duration{milliseconds}); }

  FakeClock clock;
  Loop loop;
  Semaphore semaphore{loop, 2};
  std::string events;
};

TEST_F(Semaphores, WaitersAreServedInOrderButNotInsideTheRelease) {
  Task<> a = hold('a');
  Task<> b = hold('b');
  const Task<> c = hold('c');
  const Task<> d = hold('d');
  EXPECT_EQ(events, "ab");
  b = {};
  const Task<> latecomer = hold('e');
  EXPECT_EQ(events, "ab");
  advance(1);
  EXPECT_EQ(events, "abc");
  a = {};
  advance(1);
  EXPECT_EQ(events, "abcd");
}

TEST_F(Semaphores, AWaiterTimesOutAtItsDeadlineAndTakesNoPermit) {
  Task<> a = hold('a');
  const Task<> b = hold('b');
  const Task<> c = hold('c', Duration{50});
  advance(49);
  EXPECT_EQ(events, "ab");
  advance(1);
  EXPECT_EQ(events, "abc!");
  a = {};
  const Task<> d = hold('d');
  const Task<> e = hold('e');
  EXPECT_EQ(events, "abc!d");
}

TEST_F(Semaphores, ACancelledWaiterGivesUpItsPlaceAndAnyPermitThatItWasGranted) {
  Task<> a = hold('a');
  const Task<> b = hold('b');
  Task<> c = hold('c');
  Task<> d = hold('d');
  const Task<> e = hold('e');
  const Task<> f = hold('f');
  c = {};
  a = {};
  d = {};
  advance(1);
  EXPECT_EQ(events, "abe");
}

}  // namespace
}  // namespace sluice
