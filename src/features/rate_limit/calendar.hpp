#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice::features::rate_limit {

inline constexpr std::int64_t day_ms = 86'400'000;
inline constexpr std::int64_t week_ms = 7 * day_ms;
inline constexpr std::int64_t month_ms = 30 * day_ms;  // This stands for a calendar month, whatever its length.

// A day, a week from Monday or a month, from one local midnight to another. Times are Unix times.
struct Period {
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
  std::int32_t first_day = 0;  // Local days are counted from 1 January 1970.
};

class Calendar {
 public:
  // This calendar is in UTC.
  Calendar() = default;
  // Throws std::runtime_error if the system knows no such time zone.
  explicit Calendar(std::string_view time_zone);

  bool operator==(const Calendar&) const = default;

  std::string_view name() const;
  // `length_ms` is one of the three lengths above.
  Period period_at(std::int64_t now_ms, std::int64_t length_ms) const;
  std::int32_t day_at(std::int64_t now_ms) const { return period_at(now_ms, day_ms).first_day; }

 private:
  const void* time_zone_ = nullptr;  // This is a date::time_zone, which lasts as long as the process.
};

// A day as "2030-01-31".
std::string date_text(std::int32_t day);

}  // namespace sluice::features::rate_limit
