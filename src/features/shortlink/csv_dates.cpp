#include "features/shortlink/csv_dates.hpp"

#include <date/tz.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

using Time = std::optional<std::int64_t>;

constexpr std::size_t longest_date = 64;
// Spreadsheets count days from the end of 1899. A number in this range is read as such a count, since as Unix seconds
// the whole range falls on one day of 1970.
constexpr double serial_of_1970 = 25'569;
constexpr double serial_of_2100 = 73'051;

// Collapses spaces, and removes commas, fractions of a second and names for UTC.
std::string normalise_date(std::string_view text) {
  std::string plain;
  const std::string spaced = with_plain_spaces(text);
  for (std::string_view rest = spaced; !rest.empty();) {
    std::string_view word = take_until(rest, ' ');
    if (word == "Sept") word = "Sep";
    const std::size_t fraction = word.rfind('.');
    if (word.find(':') < fraction && fraction != std::string_view::npos && parse_integer(word.substr(fraction + 1))) {
      word = word.substr(0, fraction);
    }
    if (word.ends_with(',')) word.remove_suffix(1);
    if (!word.empty() && word != "at" && word != "UTC" && word != "GMT" && word != "Z")
      plain.append(plain.empty() ? "" : " ").append(word);
  }
  if (plain.size() > 10 && plain[10] == 'T' && is_digit(plain[9])) plain[10] = ' ';
  return plain;
}

Time parse_with_formats(const std::string& text, const std::vector<std::string>& dates) {
  for (const std::string& date : dates) {
    for (const char* time : {"", " %T", " %R", " %I:%M:%S %p", " %I:%M %p", " %T %z", " %T %Ez", " %R%Ez"}) {
      if (const Time seconds = parse_time(text, (date + time).c_str())) return seconds;
    }
  }
  return std::nullopt;
}

Time from_number(std::string digits) {
  std::ranges::replace(digits, ',', '.');
  std::string_view text = digits;
  double number = 0;
  if (std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr != text.end())
    return std::nullopt;
  if (number >= serial_of_1970 && number < serial_of_2100) return std::llround((number - serial_of_1970) * 86'400);
  if (text.size() == 8) return parse_time(text, "%4Y%2m%2d");
  if (text.size() == 12) return parse_time(text, "%4Y%2m%2d%2H%2M");
  // Thirteen digits are milliseconds.
  if (text.size() == 13 && text.find('.') == std::string_view::npos) text.remove_suffix(3);
  return number < 1e8 ? std::nullopt : parse_time(text);
}

// A Unix time counts as naming one, and so does an offset after the time of day.
bool names_its_zone(std::string_view text) {
  const std::size_t clock = text.find(':');
  if (clock != std::string_view::npos && text.find_first_of("+-Zz", clock) != std::string_view::npos) return true;
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  return (digits > 8 && digits != 12) || text.ends_with("UTC") || text.ends_with("GMT");
}

}  // namespace

std::string with_plain_spaces(std::string_view text) {
  std::string plain{text};
  for (const char* blank : {"\u00A0", "\u202F"}) boost::replace_all(plain, blank, " ");
  return plain;
}

std::int64_t read_date(std::string_view text, const DateStyle& style, std::int64_t latest) {
  DateOrder order = style.order;
  const std::string plain = normalise_date(text.substr(0, longest_date + 1));
  const std::size_t digits = std::min(plain.find_first_not_of("0123456789"), plain.size());
  const char separator = digits < plain.size() ? plain[digits] : '/';
  const auto with_years = [separator](const char* first, const char* second) {
    return std::vector{fmt::format("{0}{2}{1}{2}%y", first, second, separator),
                       fmt::format("{0}{2}{1}{2}%Y", first, second, separator)};
  };
  Time time;
  if (digits > 4) {
    time = from_number(plain);
  } else if (digits == 4) {
    time = separator == '-' ? parse_time(text) : std::nullopt;
    if (!time) time = parse_with_formats(plain, {fmt::format("%Y{0}%m{0}%d", separator)});
  } else if (digits > 0 && digits + 1 < plain.size() && is_digit(plain[digits + 1]) && separator != '%') {
    // Every locale that writes dates with dots puts the day first.
    if (separator == '.' && order == DateOrder::unknown) order = DateOrder::day_first;
    std::set<std::int64_t> readings;
    const auto read_as = [&](DateOrder wanted, const std::vector<std::string>& dates) {
      const Time reading =
          order == wanted || order == DateOrder::unknown ? parse_with_formats(plain, dates) : std::nullopt;
      if (reading) readings.insert(*reading);
    };
    read_as(DateOrder::day_first, with_years("%d", "%m"));
    read_as(DateOrder::month_first, with_years("%m", "%d"));
    if (digits == 2) read_as(DateOrder::year_first, {fmt::format("%y{0}%m{0}%d", separator)});
    if (readings.size() > 1 && *std::next(readings.begin()) <= latest) {
      throw BadInput{
          fmt::format(R"(the date "{}" is ambiguous: say what comes first, with dates=dmy, mdy or ymd)", text),
          "ambiguous_date"};
    }
    if (!readings.empty()) time = *readings.begin();
  } else {
    time = parse_with_formats(
        plain, {"%b %d %Y", "%d %b %y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%a %d %b %Y", "%a %b %d %Y"});
  }
  if (!time)
    throw BadInput{fmt::format(R"(the date "{:.64}" cannot be read; write it as 2024-01-31 09:30)", text),
                   "invalid_date"};
  if (style.zone && !names_its_zone(text)) {
    const date::local_seconds local{std::chrono::seconds{*time}};
    time = style.zone->to_sys(local, date::choose::earliest).time_since_epoch().count();
  }
  if (*time > latest) throw BadInput{fmt::format(R"(the date "{}" is in the future)", text), "invalid_date"};
  return *time;
}

DateStyle read_date_style(std::string_view order, std::string_view zone) {
  const std::map<std::string, DateOrder> orders{{"", DateOrder::unknown},
                                                {"dmy", DateOrder::day_first},
                                                {"mdy", DateOrder::month_first},
                                                {"ymd", DateOrder::year_first}};
  const auto found = orders.find(lower_case(order));
  if (found == orders.end()) throw BadInput{"dates must be dmy, mdy or ymd"};
  try {
    return {found->second, zone.empty() || zone == "UTC" ? nullptr : date::locate_zone(std::string{zone})};
  } catch (const std::runtime_error&) {
    throw BadInput{"timezone must be a name such as America/New_York"};
  }
}

}  // namespace sluice::features::shortlink
