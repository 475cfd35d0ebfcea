#include "features/rate_limit/local_store.hpp"

#include <atomic>
#include <thread>

#include <gtest/gtest.h>

namespace sluice::features::rate_limit {
namespace {

constexpr std::int64_t now = 1'800'000'000'000;
constexpr Policy one_a_minute{Algorithm::fixed_window, 1, 1, 60'000};

bool takes(LocalStore& store, std::string_view key, const Policy& policy = one_a_minute, std::int64_t at = now) {
  Check check{policy, key};
  LocalCheck local{&store, &check};
  LocalStore::take({&local, 1}, at);
  return check.result.taken;
}

TEST(LocalStore, WhenFullItForgetsTheKeySeenLongestAgo) {
  LocalStore store{64 * 1024, false};
  ASSERT_TRUE(takes(store, "quiet"));
  ASSERT_TRUE(takes(store, "noisy"));
  for (int i = 0; i < 5000; ++i) {
    ASSERT_TRUE(takes(store, std::to_string(i)));
    ASSERT_FALSE(takes(store, "noisy"));
  }
  EXPECT_TRUE(takes(store, "quiet"));
}

TEST(LocalStore, SlotsInUseAreNeverForgotten) {
  constexpr Policy one_slot{Algorithm::concurrency, 1, 1, 1000};
  LocalStore store{32 * 1024, false};
  for (int i = 0; i < 2000; ++i) ASSERT_TRUE(takes(store, std::to_string(i), one_slot));
  for (int i = 0; i < 2000; ++i) ASSERT_FALSE(takes(store, std::to_string(i), one_slot, now + 1'000'000));
}

TEST(LocalStore, ThreadsThatNameZonesInEitherOrderAreExact) {
  LocalStore tight{1 << 20, false};
  LocalStore loose{1 << 20, false};
  constexpr Policy thousand{Algorithm::sliding_log, 1000, 1000, 60'000};
  constexpr Policy million{Algorithm::fixed_window, 1'000'000, 1'000'000, 60'000};
  std::atomic<int> passed = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      for (int i = 0; i < 2000; ++i) {
        Check first{thousand, "k"};
        Check second{million, "k"};
        LocalCheck checks[] = {{&tight, &first}, {&loose, &second}};
        std::swap(checks[0], checks[i % 2]);
        LocalStore::take(checks, now);
        passed += first.result.taken ? 1 : 0;
      }
    }};
  }
  threads.clear();
  Check check{million, "k"};
  loose.apply(Action::read, check, now);
  EXPECT_EQ(passed, 1000);
  EXPECT_EQ(check.result.used, 1000);
}

TEST(LocalStore, UsageIsReportedOnceUnlessItHasLapsed) {
  constexpr Policy five{Algorithm::fixed_window, 5, 5, 60'000};
  const auto any = [](std::string_view) { return true; };
  LocalStore store{1 << 20, true};
  takes(store, "lapsed", five, now - 60'000);
  for (int i = 0; i < 8; ++i) takes(store, "live", five, now - 1000);

  const std::vector<LocalStore::Unreported> usage = store.collect(now, 10, any);
  ASSERT_EQ(usage.size(), 1U);
  EXPECT_EQ(std::tie(usage[0].key, usage[0].amount, usage[0].age_ms), std::make_tuple("live", 5, 1000));
  EXPECT_FALSE(store.has_unreported());
  store.put_back(usage[0]);
  EXPECT_EQ(store.collect(now, 10, any).at(0).amount, 5);
}

}  // namespace
}  // namespace sluice::features::rate_limit
