#include "features/rate_limit/calendar.hpp"

#include <date/tz.h>

#include <array>
#include <chrono>

#include <fmt/core.h>

namespace sluice::features::rate_limit {
namespace {

using Milliseconds = std::chrono::milliseconds;

Period find_period(const date::time_zone* zone, std::int64_t now_ms, std::int64_t length_ms) {
  const date::sys_time<Milliseconds> now{Milliseconds{now_ms}};
  date::local_days first =
      date::floor<date::days>(zone ? zone->to_local(now) : date::local_time<Milliseconds>{now.time_since_epoch()});
  date::local_days next = first + date::days{1};
  if (length_ms == week_ms) {
    first -= date::weekday{first} - date::Monday;
    next = first + date::weeks{1};
  } else if (length_ms == month_ms) {
    const date::year_month_day today{first};
    first = date::local_days{today.year() / today.month() / 1};
    next = date::local_days{today.year() / today.month() / date::last} + date::days{1};
  }
  // Where daylight saving skips midnight, the day starts at the moment of the change.
  const auto start_of = [zone](date::local_days day) {
    const Milliseconds local = day.time_since_epoch();
    return zone ? Milliseconds{zone->to_sys(day, date::choose::earliest).time_since_epoch()}.count() : local.count();
  };
  return {start_of(first), start_of(next), first.time_since_epoch().count()};
}

}  // namespace

Calendar::Calendar(std::string_view time_zone) {
  if (time_zone == "UTC") return;
  const date::time_zone* zone = date::locate_zone(std::string{time_zone});
  // The rules are read now, so that no worker waits for their file.
  zone->get_info(std::chrono::system_clock::now());
  time_zone_ = zone;
}

std::string_view Calendar::name() const {
  return time_zone_ ? std::string_view{static_cast<const date::time_zone*>(time_zone_)->name()} : "UTC";
}

Period Calendar::period_at(std::int64_t now_ms, std::int64_t length_ms) const {
  struct Known {
    const void* time_zone;
    std::int64_t length_ms;
    Period period;
  };
  thread_local std::array<Known, 16> recent{};
  thread_local std::size_t next = 0;
  for (const auto& [time_zone, length, period] : recent) {
    if (time_zone == time_zone_ && length == length_ms && now_ms >= period.start_ms && now_ms < period.end_ms)
      return period;
  }
  const Period period = find_period(static_cast<const date::time_zone*>(time_zone_), now_ms, length_ms);
  recent[next++ % recent.size()] = {time_zone_, length_ms, period};
  return period;
}

std::string date_text(std::int32_t day) {
  const date::year_month_day parts{date::sys_days{date::days{day}}};
  return fmt::format("{:04}-{:02}-{:02}", int{parts.year()}, unsigned{parts.month()}, unsigned{parts.day()});
}

}  // namespace sluice::features::rate_limit
