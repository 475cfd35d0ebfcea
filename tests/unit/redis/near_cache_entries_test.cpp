#include "redis/near_cache_entries.hpp"

#include <map>
#include <random>

#include <gtest/gtest.h>

namespace sluice::redis {
namespace {

const Instant start{};
const Instant later = start + Duration{1000};

TEST(NearCacheEntries, AnEntryLastsUntilItsExpiry) {
  NearCacheEntries entries{4096};
  entries.store(entries.ticket(), "a", 1, later, 0);
  EXPECT_NE(entries.find("a", start), nullptr);
  EXPECT_EQ(entries.find("a", later), nullptr);
}

TEST(NearCacheEntries, TheLeastRecentlyUsedMakesRoom) {
  NearCacheEntries entries{4096};
  for (int i = 0; i < 1000; ++i) {
    entries.store(entries.ticket(), std::to_string(i), i, later, 100);
    ASSERT_NE(entries.find("0", start), nullptr);
    ASSERT_LE(entries.bytes(), 4096U);
  }
  EXPECT_EQ(entries.find("1", start), nullptr);
}

TEST(NearCacheEntries, NoOrderOfLoadsAndInvalidationsLeavesAnOldValue) {
  struct Load {
    NearCache::Ticket ticket;
    std::string key;
    int value;
  };
  std::mt19937 random{7};
  NearCacheEntries entries{1 << 20};
  std::map<std::string, int> truth;
  std::vector<Load> loads;
  int hits = 0;
  for (int step = 0; step < 50'000; ++step) {
    const std::string key = std::to_string(10 + random() % 20);
    const auto action = random() % 100;
    if (action < 30) {
      loads.push_back({entries.ticket(), key, truth[key]});
    } else if (action < 65 && !loads.empty()) {
      std::swap(loads[random() % loads.size()], loads.back());
      entries.store(loads.back().ticket, loads.back().key, loads.back().value, later, 0);
      loads.pop_back();
    } else if (action == 65) {
      for (auto& [name, value] : truth) value += name.starts_with('1') ? 1 : 0;
      entries.drop_prefix("1");
    } else if (action < 75) {
      ++truth[key];
      entries.drop(key);
    } else if (const std::any* found = entries.find(key, start)) {
      ++hits;
      ASSERT_EQ(std::any_cast<int>(*found), truth[key]) << step;
    }
  }
  EXPECT_GT(hits, 1000);
}

}  // namespace
}  // namespace sluice::redis
