#include "features/cache/disk_index.hpp"

#include <algorithm>
#include <map>
#include <random>

#include <gtest/gtest.h>

namespace sluice::features::cache {
namespace {

using namespace std::chrono_literals;
using enum LookupResult::Action;

constexpr std::uint64_t block = 4096;

FileSummary summary_of(const LookupRequest& lookup, std::uint64_t body_bytes = 0) {
  const DiskIndex::Query query{lookup};
  return {.key = query.key,
          .scope = query.scope,
          .variant = query.variant,
          .vary = lookup.vary,
          .start = DiskIndex::start_of(lookup),
          .fresh_until = 1000,
          .stale_until = 1000,
          .body_bytes = body_bytes};
}

struct Index : testing::Test {
  DiskIndex::Decision ask(const LookupRequest& lookup, std::int64_t unix_ms = 0) {
    return index.decide(DiskIndex::Query{lookup}, now, unix_ms);
  }
  DiskIndex::FilePtr finish(const LookupRequest& lookup, const DiskIndex::FillPtr& running,
                            std::uint64_t body_bytes = 0) {
    DiskIndex::FilePtr file = index.insert(summary_of(lookup, body_bytes), running, false, now, dropped);
    index.end_fill(running, {}, {});
    return file;
  }

  DiskIndex index;
  DiskIndex::Files dropped;
  Instant now = Instant{} + 24h;
};

TEST(DiskFile, AnySummarySurvivesARoundTripAndAnyDamageIsDetected) {
  std::minstd_rand random{9213};
  for (int round = 0; round < 500; ++round) {
    const FileSummary summary = summary_of({.name = std::string(1 + random() % 300, static_cast<char>(random())),
                                            .vary = std::string(random() % longest_vary, 'v')},
                                           random());
    std::string text = serialise(summary);
    ASSERT_EQ(parse_summary("the entry" + text), summary);
    ASSERT_FALSE(parse_summary(text.substr(0, random() % text.size())));
    char& byte = text[random() % text.size()];
    byte = static_cast<char>(byte ^ (1 << (random() % 8)));
    ASSERT_FALSE(parse_summary("the entry" + text));
  }
}

TEST_F(Index, KeepsWhatAPlainLeastRecentlyUsedListWould) {
  constexpr std::uint64_t most_blocks = 40;
  index.set_limits({.bytes = most_blocks * block, .files = 12});
  std::minstd_rand random{5};
  std::vector<std::pair<std::string, std::uint64_t>> model;
  const auto blocks = [&model] {
    std::uint64_t sum = 0;
    for (const auto& item : model) sum += item.second;
    return sum;
  };
  for (int step = 0; step < 5000; ++step) {
    const LookupRequest lookup{.name = std::to_string(random() % 30)};
    const auto known = std::ranges::find(model, lookup.name, &decltype(model)::value_type::first);
    if (random() % 10 == 0) {
      ASSERT_EQ(index.purge(DiskIndex::key_of(lookup.name)).size(), known == model.end() ? 0U : 1U);
      if (known != model.end()) model.erase(known);
    } else if (const DiskIndex::Decision decision = ask(lookup); known != model.end()) {
      ASSERT_EQ(decision.action, serve);
      std::rotate(known, known + 1, model.end());
    } else {
      ASSERT_EQ(decision.action, fill);
      model.emplace_back(lookup.name, 1 + random() % 6);
      finish(lookup, decision.fill, (model.back().second - 1) * block);
      while (blocks() > most_blocks || model.size() > 12) model.erase(model.begin());
    }
    ASSERT_EQ(index.bytes(), blocks() * block);
  }
}

TEST_F(Index, APurgeVoidsTheFillsThatBeganBeforeIt) {
  const LookupRequest page{.name = "/a/page"};
  const LookupRequest other{.name = "/b/page"};
  const DiskIndex::FillPtr early = ask(page).fill;
  index.purge(DiskIndex::key_of(page.name));
  const DiskIndex::FillPtr late = ask(page).fill;
  const DiskIndex::FillPtr unrelated = ask(other).fill;
  EXPECT_FALSE(finish(page, early));
  EXPECT_EQ(ask(page).action, wait);
  index.purge_prefix("/a/");
  EXPECT_FALSE(finish(page, late));
  EXPECT_TRUE(finish(other, unrelated));
}

TEST_F(Index, AFileThatWasPurgedBeforeItWasFoundIsNotAdopted) {
  index.purge(DiskIndex::key_of("/a"));
  index.purge_prefix("/b");
  EXPECT_FALSE(index.adopt(summary_of({.name = "/a"}), true, now, dropped));
  EXPECT_FALSE(index.adopt(summary_of({.name = "/b/1"}), true, now, dropped));
  EXPECT_TRUE(index.adopt(summary_of({.name = "/c"}), true, now, dropped));
}

TEST_F(Index, AnEntryGoesOnceItHasBeenUnusedForTheInactiveTime) {
  index.set_limits({.inactive = 10s});
  const LookupRequest used{.name = "used"};
  const LookupRequest idle{.name = "idle"};
  finish(used, ask(used).fill);
  const DiskIndex::FilePtr idle_file = finish(idle, ask(idle).fill);
  now += 6s;
  EXPECT_EQ(ask(used).action, serve);
  now += 6s;
  EXPECT_EQ(ask(idle).action, fill);
  EXPECT_EQ(index.trim(now, 0, 100), DiskIndex::Files{idle_file});
}

TEST_F(Index, AWaitEndsAtTheLocksAgeAndMinUsesDelaysTheFirstFill) {
  const LookupRequest lookup{.name = "page", .fill_rules = {.lock_age = 5s, .min_uses = 3}};
  EXPECT_EQ(ask(lookup).action, pass);
  EXPECT_EQ(ask(lookup).action, pass);
  EXPECT_EQ(ask(lookup).action, fill);
  EXPECT_EQ(ask(lookup).action, wait);
  now += 5s;
  EXPECT_EQ(ask(lookup).action, fill);
  EXPECT_EQ(ask(lookup).action, wait);
}

}  // namespace
}  // namespace sluice::features::cache
