#include <map>
#include <random>
#include <set>

#include <gtest/gtest.h>

#include "features/waiting_room/queue_order.hpp"
#include "features/waiting_room/room_state.hpp"
#include "features/waiting_room/ticket.hpp"

namespace sluice::features::waiting_room {
namespace {

TEST(TicketCipher, ACookieOpensOnlyUnchangedWithItsSecretAndItsKey) {
  const TicketCipher cipher{"secret"};
  const Ticket ticket{123'456'789'012, true};
  const std::string cookie = cipher.seal(ticket, {'a'});
  EXPECT_EQ(cipher.open(cookie, {'a'}), ticket);
  EXPECT_FALSE(cipher.open(cookie, {}));
  EXPECT_FALSE(TicketCipher{"other"}.open(cookie, {'a'}));
  for (std::size_t i = 0; i < cookie.size(); ++i) {
    for (const char digit : std::string_view{"0123456789abcdefx"}) {
      std::string changed = cookie;
      changed[i] = digit;
      ASSERT_EQ(cipher.open(changed, {'a'}).has_value(), changed == cookie);
    }
  }
}

TEST(Shuffle, EveryOrderIsAboutEquallyLikely) {
  std::map<std::vector<std::int64_t>, int> orders;
  for (int seed = 0; seed < 4800; ++seed) {
    const Shuffle shuffle{10, 14, std::to_string(seed)};
    const std::vector<std::int64_t> ranks{shuffle.rank_of(10), shuffle.rank_of(11), shuffle.rank_of(12),
                                          shuffle.rank_of(13)};
    ASSERT_EQ(std::set(ranks.begin(), ranks.end()), (std::set<std::int64_t>{10, 11, 12, 13}));
    ++orders[ranks];
  }
  EXPECT_EQ(orders.size(), 24U);
  for (const auto& [order, count] : orders) EXPECT_NEAR(count, 200, 60);
}

TEST(Presence, CountsAsALoopOverTheBitsDoes) {
  std::minstd_rand random{18};
  for (int round = 0; round < 300; ++round) {
    std::string bits(random() % 40, '\0');
    for (char& byte : bits) byte = static_cast<char>(random());
    const auto below = [&random](int most) { return static_cast<std::int64_t>(random() % most); };
    const std::int64_t first = below(100);
    const std::int64_t end = first + below(400);
    const std::int64_t from = first + below(400);
    const Presence presence{first, end, bits};
    for (std::int64_t to = from, expected = 0; to < from + 200; ++to) {
      ASSERT_EQ(presence.count(from, to), expected);
      const std::int64_t bit = to - first;
      expected += to >= end || (bit / 8 < std::ssize(bits) && (bits[bit / 8] & (0x80 >> bit % 8)) != 0) ? 1 : 0;
    }
  }
}

TEST(RoomState, TheEstimateFollowsTheSlowerOfPlacesAndRate) {
  RoomState room{.phase = RoomPhase::open, .inside = 100, .active = 100, .stay_ms = 60'000};
  EXPECT_EQ(room.wait_seconds(500), 300);
  room.admit = {10, 60'000};
  EXPECT_EQ(room.wait_seconds(500), 3000);
}

TEST(RoomState, PollsSlowDownWithDistanceAndStayWithinTheGrace) {
  const RoomState room{.phase = RoomPhase::open, .inside = 500, .active = 500, .stay_ms = 600'000};
  const Duration grace{60'000};
  EXPECT_EQ(room.retry_seconds(1, grace, 1), 1);
  EXPECT_EQ(room.retry_seconds(2000, grace, 1), 7);
  EXPECT_EQ(room.retry_seconds(1'000'000, grace, 1), 20);
  EXPECT_EQ(room.retry_seconds(1'000'000, grace, 0), 12);
}

}  // namespace
}  // namespace sluice::features::waiting_room
