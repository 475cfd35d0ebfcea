#include "redis/slots.hpp"

#include <gtest/gtest.h>

#include "redis/resp.hpp"

namespace sluice::redis {
namespace {

const HostPort asked{"seed", 7000};

std::string described(std::string_view error) {
  const std::optional<Redirection> read = read_redirection(error, asked);
  return read ? (read->permanent ? "moved " : "ask ") + std::to_string(read->slot) + ' ' + read->to.text() : "none";
}

TEST(Slots, FollowTheClusterSpecification) {
  EXPECT_EQ(slot_of("123456789"), 0x31C3);
  EXPECT_EQ(slot_of("{user1000}.following"), slot_of("user1000"));
  EXPECT_EQ(slot_of("foo{{bar}}zap"), slot_of("{bar"));
  EXPECT_EQ(slot_of("foo{bar}{zap}"), slot_of("bar"));
  EXPECT_NE(slot_of("foo{}{bar}"), slot_of("bar"));
}

TEST(Slots, RedirectionsAreRead) {
  EXPECT_EQ(described("MOVED 3999 127.0.0.1:6381"), "moved 3999 127.0.0.1:6381");
  EXPECT_EQ(described("ASK 0 :6381"), "ask 0 seed:6381");
  EXPECT_EQ(described("MOVED 1 ::1:6381"), "moved 1 [::1]:6381");
  for (const char* odd :
       {"", "ERR 1 a:1", "MOVED 16384 a:1", "MOVED -1 a:1", "MOVED 1 a", "MOVED 1 a:0", "MOVED 1 ?:1"}) {
    EXPECT_EQ(described(odd), "none") << odd;
  }
}

TEST(Slots, RangesThatMakeNoSenseAreLeftOut) {
  ReplyReader reader;
  reader.feed(
      "*3\r\n*3\r\n:0\r\n:9\r\n*2\r\n$-1\r\n:7001\r\n"
      "*3\r\n:10\r\n:16384\r\n*2\r\n+a\r\n:7002\r\n"
      "+junk\r\n");
  const std::vector<SlotRange> ranges = read_slot_ranges(reader.next().value().value(), asked);
  ASSERT_EQ(ranges.size(), 1U);
  EXPECT_EQ(ranges[0].last, 9);
  EXPECT_EQ(ranges[0].primary.text(), "seed:7001");
}

}  // namespace
}  // namespace sluice::redis
