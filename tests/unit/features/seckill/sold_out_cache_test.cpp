#include "features/seckill/sold_out_cache.hpp"

#include <stdexcept>

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <hiredis/hiredis.h>

#include "redis/near_cache_entries.hpp"
#include "unit/support/fake_clock.hpp"

namespace sluice::features::seckill {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t redis_now = 1'700'000'000'000;

// A Redis whose script calls wait until the test replies.
class FakeRedis final : public Redis {
 public:
  Task<RedisResult> run(const RedisScript& /*script*/, const RedisWords& /*keys*/, const RedisWords& args) override {
    calls.push_back(args);
    Pending<RedisResult> pending;
    waiter_ = Completion<RedisResult>{pending};
    RedisResult result = co_await pending;
    co_return result;
  }

  void reply(std::string_view resp) {
    const std::unique_ptr<redisReader, void (*)(redisReader*)> reader{redisReaderCreate(), redisReaderFree};
    void* parsed = nullptr;
    redisReaderFeed(reader.get(), resp.data(), resp.size());
    redisReaderGetReply(reader.get(), &parsed);
    ASSERT_NE(parsed, nullptr);
    waiter_.complete(RedisResult{static_cast<redisReply*>(parsed)});
  }
  void fail() { waiter_.complete(RedisResult{RedisResult::Outcome::not_sent, "down"}); }

  Task<RedisResult> call(const RedisWords&, std::string_view) override { throw std::logic_error{"unexpected"}; }
  Task<RedisResult> run_durably(const RedisScript&, const RedisWords&, const RedisWords&, Durability&) override {
    throw std::logic_error{"unexpected"};
  }
  std::vector<std::string> routing_key_per_primary() const override { return {}; }
  int shard_of(std::string_view) const override { return 0; }
  bool available(std::string_view) const override { return true; }
  Task<std::uint64_t> memory_limit(std::string_view) override { co_return 0; }
  const std::string& prefix() const override { return prefix_; }

  std::vector<RedisWords> calls;

 private:
  std::string prefix_ = "sluice:";
  Completion<RedisResult> waiter_;
};

// A near cache with the real storage and no subscription.
class LocalCache final : public NearCache {
 public:
  const std::any* find(std::string_view key) override { return entries_.find(key, Clock::now()); }
  Ticket ticket() const override { return entries_.ticket(); }
  void store(Ticket taken, std::string_view key, std::any value, Duration lifetime, std::size_t bytes) override {
    entries_.store(taken, key, std::move(value), Clock::now() + lifetime, bytes);
  }
  void invalidate_here(std::string_view key) override { entries_.drop(key); }
  RedisWords announcement(std::string_view) const override { return {"channel", "message"}; }

  const std::any* find_last_known(std::string_view) override { return nullptr; }
  void keep_for_outage(std::string_view, std::any, std::size_t) override {}
  void keep_change_for_outage(std::string_view, std::any, std::size_t) override {}
  std::any find_for_outage(std::string_view) override { return {}; }
  Task<bool> invalidate(std::string_view) override { co_return false; }
  Task<bool> invalidate_prefix(std::string_view) override { co_return false; }

 private:
  redis::NearCacheEntries entries_{1024 * 1024};
};

std::string hashes_of(std::initializer_list<std::string_view> users) {
  std::string bytes;
  for (const std::string_view user : users) {
    for (int shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(hash_of_user(user) >> shift);
  }
  return bytes;
}

// A reply of winners.lua for a sale of two units.
struct WinnersReply {
  std::string resp() const {
    const auto bulk = [](std::string_view text) { return fmt::format("${}\r\n{}\r\n", text.size(), text); };
    const std::int64_t held = next_expiry > 0 ? 2 : 0;
    const std::int64_t numbers[] = {redis_now, 0, 0, 2, held, 2 - held, 1, 300, 0, 0, 0, 0, 0, next_expiry};
    std::string out = "*5\r\n*15\r\n" + bulk(held > 0 ? "all_held" : "sold_out");
    for (const std::int64_t number : numbers) out += fmt::format(":{}\r\n", number);
    return fmt::format("{}{}:{}\r\n{}:{}\r\n", out, bulk(epoch), offset, bulk(hashes), list_size);
  }

  std::string epoch = "first";
  int offset = 0;
  std::string hashes = hashes_of({"ann", "bob"});
  int list_size = 8;
  std::int64_t next_expiry = 0;
};

class SoldOutCacheTest : public testing::Test {
 protected:
  void observe(SalePhase phase = SalePhase::sold_out) { cache.observe("drop", {.phase = phase}); }
  void load(const WinnersReply& reply = {}) {
    observe();
    server->reply(reply.resp());
  }
  const SoldOutCache::Entry* entry() { return cache.find("drop"); }

  FakeClock clock;
  Loop loop;
  std::shared_ptr<FakeRedis> server = std::make_shared<FakeRedis>();
  SaleStore store{server, std::make_shared<LocalCache>()};
  SoldOutCache cache{store};
};

TEST_F(SoldOutCacheTest, IgnoresOpenAndMissingSales) {
  observe(SalePhase::open);
  observe(SalePhase::not_found);
  EXPECT_EQ(server->calls.size(), 0U);
  EXPECT_EQ(entry(), nullptr);
}

TEST_F(SoldOutCacheTest, LoadsTheStateAndTheWinnersOnce) {
  observe();
  observe();
  EXPECT_EQ(entry(), nullptr);
  server->reply(WinnersReply{}.resp());
  observe();
  EXPECT_EQ(server->calls.size(), 1U);
  ASSERT_NE(entry(), nullptr);
  EXPECT_EQ(entry()->sale_state.phase, SalePhase::sold_out);
  EXPECT_EQ(entry()->sale_state.confirmed, 2);
  EXPECT_TRUE(entry()->winners->may_include("ann"));
  EXPECT_TRUE(entry()->winners->may_include("bob"));
  EXPECT_FALSE(entry()->winners->may_include("eve"));
  EXPECT_EQ(cache.find("other"), nullptr);
}

TEST_F(SoldOutCacheTest, AnEntryLastsHalfASecondFromTheCallToRedis) {
  observe();
  clock.advance(loop, 200ms);
  server->reply(WinnersReply{}.resp());
  clock.advance(loop, 299ms);
  ASSERT_NE(entry(), nullptr);
  EXPECT_EQ(entry()->current_state().now, redis_now + 499);
  clock.advance(loop, 2ms);
  EXPECT_EQ(entry(), nullptr);
}

TEST_F(SoldOutCacheTest, AnEntryEndsWhenTheNextHoldExpires) {
  load({.next_expiry = redis_now + 100});
  clock.advance(loop, 99ms);
  ASSERT_NE(entry(), nullptr);
  EXPECT_EQ(entry()->sale_state.phase, SalePhase::all_held);
  clock.advance(loop, 2ms);
  EXPECT_EQ(entry(), nullptr);
}

TEST_F(SoldOutCacheTest, AReplyThatAnInvalidationOvertookIsNotCached) {
  observe();
  store.cache().invalidate_here("drop");
  server->reply(WinnersReply{}.resp());
  EXPECT_EQ(entry(), nullptr);
}

TEST_F(SoldOutCacheTest, AFailedLoadCachesNothingAndIsTriedAgain) {
  observe();
  server->fail();
  EXPECT_EQ(entry(), nullptr);
  load();
  EXPECT_EQ(server->calls.size(), 2U);
  EXPECT_NE(entry(), nullptr);
}

TEST_F(SoldOutCacheTest, NothingIsCachedUntilEveryWinnerIsLoaded) {
  load({.list_size = 12});
  EXPECT_EQ(entry(), nullptr);
  ASSERT_EQ(server->calls.size(), 2U);
  const RedisWords expected{"channel", "message", "first", "8", hashes_of({"ann", "bob"})};
  EXPECT_EQ(server->calls[1], expected);
  server->reply(WinnersReply{.offset = 8, .hashes = hashes_of({"eve"}), .list_size = 12}.resp());
  ASSERT_NE(entry(), nullptr);
  EXPECT_TRUE(entry()->winners->may_include("ann"));
  EXPECT_TRUE(entry()->winners->may_include("eve"));
}

TEST_F(SoldOutCacheTest, ListsCountInFullFromTheirFirstPartAndOnlyIdleOnesMakeRoom) {
  constexpr int large = 15 * 1024 * 1024;
  // A sale that has room asks for the next part of its list.
  const auto has_room = [this](const std::string& sale) {
    cache.observe(sale, {.phase = SalePhase::sold_out});
    const std::size_t calls = server->calls.size();
    server->reply(WinnersReply{.list_size = large}.resp());
    const bool goes_on = server->calls.size() > calls;
    if (goes_on) server->fail();
    return goes_on;
  };
  for (const char* sale : {"a", "b", "c", "d"}) EXPECT_TRUE(has_room(sale)) << sale;
  for (int i = 0; i < 300; ++i) EXPECT_FALSE(has_room(std::to_string(i)));
  EXPECT_FALSE(has_room("e"));
  const std::size_t calls = server->calls.size();
  cache.observe("e", {.phase = SalePhase::sold_out});
  EXPECT_EQ(server->calls.size(), calls);
  load();
  EXPECT_NE(entry(), nullptr);

  clock.advance(loop, 6s);
  for (const char* sale : {"a", "b", "c"}) EXPECT_TRUE(has_room(sale)) << sale;
  EXPECT_FALSE(has_room("e"));
  clock.advance(loop, 6s);
  EXPECT_TRUE(has_room("e"));
  EXPECT_FALSE(has_room("d"));
}

TEST_F(SoldOutCacheTest, ARecreatedSaleForgetsTheOldWinners) {
  load();
  clock.advance(loop, 501ms);
  load({.epoch = "second", .hashes = hashes_of({"eve"}), .list_size = 4});
  ASSERT_NE(entry(), nullptr);
  EXPECT_FALSE(entry()->winners->may_include("ann"));
  EXPECT_TRUE(entry()->winners->may_include("eve"));
}

}  // namespace
}  // namespace sluice::features::seckill
