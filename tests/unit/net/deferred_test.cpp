#include <gtest/gtest.h>

#include "sluice/net/batcher.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {
namespace {

void turn(Loop& loop) {
  loop.detach(sleep_for(loop, Duration{1}));
  loop.finish(Duration{10'000});
}

Task<> hold_until(Pending<bool>& resumed, std::shared_ptr<int> owned) {
  co_await resumed;
  ++*owned;
}

TEST(Loop, ADetachedTaskIsNotFreedInsideTheCallThatEndsIt) {
  Loop loop;
  Pending<bool> resumed;
  Completion<bool> resume{resumed};
  auto owned = std::make_shared<int>();
  const std::weak_ptr<int> watched = owned;
  loop.detach(hold_until(resumed, std::move(owned)));
  resume.complete(true);
  EXPECT_FALSE(watched.expired());
  turn(loop);
  EXPECT_TRUE(watched.expired());
}

TEST(Deferred, WorkThatThrowsStopsNeitherTheRestNorLaterWork) {
  Loop loop;
  int runs = 0;
  Deferred failing{loop, [] { throw std::runtime_error{"on purpose"}; }};
  Deferred counting{loop, [&runs] { ++runs; }};
  for (int round = 1; round <= 2; ++round) {
    failing.schedule();
    counting.schedule();
    turn(loop);
    EXPECT_EQ(runs, round);
  }
}

Task<std::vector<int>> double_all(const int& /*group*/, const std::vector<int>& items) {
  if (items.front() == 0) throw std::runtime_error{"on purpose"};
  std::vector<int> answers = items;
  for (int& answer : answers) answer *= 2;
  co_return answers;
}

Task<int> ask(Batcher<int, int, int>& batcher, int item) {
  Pending<int> pending;
  batcher.add(0, item, pending);
  const int answer = co_await pending;
  co_return answer;
}

TEST(Batcher, ABatchThatThrowsFailsItsCallersAndTheNextIsServed) {
  Loop loop;
  Batcher<int, int, int> batcher{loop, 8, double_all};
  const Task<int> first = ask(batcher, 0);
  const Task<int> second = ask(batcher, 1);
  turn(loop);
  ASSERT_FALSE(first.running() || second.running());
  EXPECT_THROW(first.result(), std::runtime_error);
  EXPECT_THROW(second.result(), std::runtime_error);
  const Task<int> later = ask(batcher, 2);
  turn(loop);
  ASSERT_FALSE(later.running());
  EXPECT_EQ(later.result(), 4);
}

}  // namespace
}  // namespace sluice
