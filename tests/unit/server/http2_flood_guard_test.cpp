#include "server/http2_flood_guard.hpp"

#include <gtest/gtest.h>

#include "unit/support/fake_clock.hpp"

namespace sluice {
namespace {

int allowed_frames(Http2FloodGuard& guard) {
  int count = 0;
  while (guard.allow_overhead_frame()) ++count;
  return count;
}

TEST(Http2FloodGuard, TimeAndUsefulTrafficRefillItUpToItsCapacity) {
  FakeClock clock;
  Loop loop;
  Http2FloodGuard guard;
  for (int i = 0; i < 100'000; ++i) {
    guard.note_data();
    ASSERT_TRUE(guard.allow_overhead_frame() && guard.allow_overhead_frame());
  }
  clock.advance(loop, std::chrono::hours{1});
  EXPECT_EQ(allowed_frames(guard), Http2FloodGuard::capacity);
  clock.advance(loop, std::chrono::seconds{1});
  EXPECT_NEAR(allowed_frames(guard), Http2FloodGuard::tokens_per_second, 1);
}

}  // namespace
}  // namespace sluice
