#include "sluice/base/unix_time.hpp"

#include <date/date.h>

#include <algorithm>
#include <sstream>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/chrono.h>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::int64_t end_of_9999 = 253'402'300'799;

std::optional<std::int64_t> within_range(std::int64_t seconds) {
  return seconds >= 0 && seconds <= end_of_9999 ? std::optional{seconds} : std::nullopt;
}

}  // namespace

std::optional<std::int64_t> parse_time(std::string_view text, const char* format) {
  // The library computes with a number that it never set if seconds or an offset lack digits, or if %T fails early.
  for (std::size_t mark = text.find(':'); mark != std::string_view::npos; mark = text.find_first_of(":+-", mark + 1)) {
    const std::size_t digits = std::min(text.find_first_not_of("0123456789", mark + 1), text.size()) - mark - 1;
    if (digits < (text[mark] == '-' && std::string_view{format}.ends_with("%z") ? 2 : 1)) return std::nullopt;
  }
  const std::string spelt_out = boost::replace_all_copy(std::string{format}, "%T", "%H:%M:%S");
  std::istringstream input{std::string{text}};
  date::sys_seconds time;
  if (!date::from_stream(input, spelt_out.c_str(), time) || input.rdbuf()->in_avail() > 0) return std::nullopt;
  return within_range(time.time_since_epoch().count());
}

std::optional<std::int64_t> parse_time(std::string_view text) {
  // Only a long number may have a fraction, or a date such as 31.01.2030 would be a second of 1970.
  const std::size_t dot = text.find('.');
  const bool has_fraction = dot > 8 && dot < text.size() && std::ranges::all_of(text.substr(dot + 1), is_digit);
  if (const std::optional<std::int64_t> seconds = parse_integer(has_fraction ? text.substr(0, dot) : text))
    return within_range(*seconds);
  constexpr std::size_t date_size = 10;
  constexpr std::size_t date_and_time_size = 19;
  if (text.size() <= date_and_time_size || (to_lower(text[date_size]) != 't' && text[date_size] != ' '))
    return std::nullopt;
  std::string_view offset = text.substr(date_and_time_size);
  if (offset.starts_with('.')) offset.remove_prefix(std::min(offset.find_first_not_of(".0123456789"), offset.size()));
  std::string plain = fmt::format("{} {}", text.substr(0, date_size), text.substr(date_size + 1, 8));
  // In a form, a "+" that was not encoded arrives as a blank.
  plain += equals_ignoring_case(offset, "Z") ? "+00:00"
           : offset.starts_with(' ')         ? "+" + std::string{offset.substr(1)}
                                             : std::string{offset};
  if (const std::optional<std::int64_t> time = parse_time(plain, "%F %T%Ez")) return time;
  return parse_time(plain, "%F %T%z");
}

std::string rfc3339(std::int64_t seconds) { return fmt::format("{:%FT%T}+00:00", fmt::gmtime(seconds)); }

}  // namespace sluice
