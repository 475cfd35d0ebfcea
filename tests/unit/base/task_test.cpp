#include "sluice/base/task.hpp"

#include <memory>
#include <stdexcept>

#include <gtest/gtest.h>

namespace sluice {
namespace {

Task<int> wait_for(Completion<int>& completion, std::shared_ptr<int> held = nullptr) {
  Pending<int> pending;
  completion = Completion<int>{pending};
  const int value = co_await pending;
  if (value < 0) throw std::runtime_error{"negative"};
  co_return value + (held ? *held : 0);
}

Task<int> doubled(Completion<int>& completion, std::shared_ptr<int> held = nullptr) {
  const int value = co_await wait_for(completion, std::move(held));
  co_return 2 * value;
}

Task<int> one() { co_return 1; }

Task<int> count_to(int total) {
  int sum = 0;
  while (sum < total) sum += co_await one();
  co_return sum;
}

TEST(Task, AValueOrAnExceptionReachesTheOutermostCaller) {
  Completion<int> completion;
  Task<int> task = doubled(completion);
  EXPECT_TRUE(task.running());
  Completion<int> moved = std::move(completion);
  moved.complete(21);
  EXPECT_EQ(task.result(), 42);

  Completion<int> failing;
  task = doubled(failing);
  failing.complete(-1);
  EXPECT_THROW(task.result(), std::runtime_error);
}

TEST(Task, DestroyingItCancelsAllThatItWaitsFor) {
  Completion<int> completion;
  const auto held = std::make_shared<int>(1);
  Task<int> task = doubled(completion, held);
  EXPECT_TRUE(completion.awaited());
  task = {};
  EXPECT_FALSE(completion.awaited());
  EXPECT_EQ(held.use_count(), 1);
  completion.complete(1);
}

TEST(Task, CallsThatEndAtOnceUseNoStack) { EXPECT_EQ(count_to(1'000'000).result(), 1'000'000); }

}  // namespace
}  // namespace sluice
