#include "features/rate_limit/calendar.hpp"

#include <gtest/gtest.h>

#include "sluice/base/unix_time.hpp"

namespace sluice::features::rate_limit {
namespace {

std::string period(const char* zone, const char* moment, std::int64_t length_ms) {
  const Period found = Calendar{zone}.period_at(*parse_time(moment) * 1000, length_ms);
  const auto in_utc = [](std::int64_t unix_ms) { return rfc3339(unix_ms / 1000).substr(0, 19) + 'Z'; };
  return in_utc(found.start_ms) + ' ' + in_utc(found.end_ms);
}

TEST(Calendar, PeriodsFollowTheLocalCalendar) {
  EXPECT_EQ(period("UTC", "2028-02-29T23:59:59Z", month_ms), "2028-02-01T00:00:00Z 2028-03-01T00:00:00Z");
  EXPECT_EQ(period("UTC", "2027-01-03T12:00:00Z", week_ms), "2026-12-28T00:00:00Z 2027-01-04T00:00:00Z");
  EXPECT_EQ(period("Asia/Kathmandu", "2026-12-31T18:15:00Z", month_ms), "2026-12-31T18:15:00Z 2027-01-31T18:15:00Z");
  EXPECT_EQ(period("Europe/Berlin", "2024-03-31T12:00:00Z", day_ms), "2024-03-30T23:00:00Z 2024-03-31T22:00:00Z");
  EXPECT_EQ(period("Europe/Berlin", "2024-10-27T12:00:00Z", day_ms), "2024-10-26T22:00:00Z 2024-10-27T23:00:00Z");
}

TEST(Calendar, ADayWithoutAMidnightStartsAtTheChange) {
  EXPECT_EQ(period("America/Sao_Paulo", "2018-11-04T12:00:00Z", day_ms), "2018-11-04T03:00:00Z 2018-11-05T02:00:00Z");
}

}  // namespace
}  // namespace sluice::features::rate_limit
