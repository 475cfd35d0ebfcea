#include "features/shortlink/csv_dates.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/core.h>

#include "sluice/fields.hpp"
#include "sluice/text.hpp"
#include "sluice/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

using Time = std::optional<std::int64_t>;

constexpr std::size_t longest_date = 64;
// Spreadsheets count days from the end of 1899. As Unix seconds, these numbers would all fall on one day of 1970.
constexpr double serial_of_1970 = 25'569;
constexpr double serial_of_2100 = 73'051;

// One blank between words, no commas, and no name for UTC.
std::string tidied(std::string_view text) {
  std::string plain;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view word = take_until(rest, ' ');
    if (word.ends_with(',')) word.remove_suffix(1);
    if (!word.empty() && word != "at" && word != "UTC" && word != "GMT" && word != "Z")
      plain.append(plain.empty() ? "" : " ").append(word);
  }
  if (plain.size() > 10 && plain[10] == 'T' && is_digit(plain[9])) plain[10] = ' ';
  return plain;
}

Time in_any_of(const std::string& text, const std::vector<std::string>& dates) {
  for (const std::string& date : dates) {
    for (const char* time : {"", " %T", " %R", " %I:%M:%S %p", " %I:%M %p", " %T %z", " %T %Ez", " %R%Ez"}) {
      if (const Time seconds = parse_time(text, (date + time).c_str())) return seconds;
    }
  }
  return std::nullopt;
}

Time from_number(std::string_view text) {
  double number = 0;
  if (std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr != text.end())
    return std::nullopt;
  if (number >= serial_of_1970 && number < serial_of_2100) return std::llround((number - serial_of_1970) * 86'400);
  if (text.size() == 8) return parse_time(text, "%4Y%2m%2d");
  if (text.size() == 13 && text.find('.') == std::string_view::npos) text.remove_suffix(3);  // milliseconds
  return number < 1e8 ? std::nullopt : parse_time(text);
}

}  // namespace

std::int64_t read_date(std::string_view text, DateOrder order) {
  const std::string plain = tidied(text.substr(0, longest_date + 1));
  const std::size_t digits = std::min(plain.find_first_not_of("0123456789"), plain.size());
  const char mark = digits < plain.size() ? plain[digits] : '/';
  const auto with_years = [mark](const char* first, const char* second) {
    return std::vector{fmt::format("{0}{2}{1}{2}%y", first, second, mark),
                       fmt::format("{0}{2}{1}{2}%Y", first, second, mark)};
  };
  Time time;
  if (digits > 4) {
    time = from_number(plain);
  } else if (digits == 4) {
    time = mark == '-' ? parse_time(text) : std::nullopt;
    if (!time) time = in_any_of(plain, {fmt::format("%Y{0}%m{0}%d", mark)});
  } else if (digits > 0 && digits + 1 < plain.size() && is_digit(plain[digits + 1]) && mark != '%') {
    // With dots, the day comes first wherever they are used.
    if (mark == '.' && order == DateOrder::unknown) order = DateOrder::day_first;
    const Time day_first = order == DateOrder::month_first ? std::nullopt : in_any_of(plain, with_years("%d", "%m"));
    const Time month_first = order == DateOrder::day_first ? std::nullopt : in_any_of(plain, with_years("%m", "%d"));
    if (day_first && month_first && day_first != month_first) {
      throw BadInput{
          fmt::format(R"(the date "{}" is ambiguous: say which comes first, with dates=dmy or dates=mdy)", text),
          "ambiguous_date"};
    }
    time = day_first ? day_first : month_first;
  } else {
    time = in_any_of(plain, {"%b %d %Y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%a %d %b %Y", "%a %b %d %Y"});
  }
  if (!time)
    throw BadInput{fmt::format(R"(the date "{:.64}" cannot be read; write it as 2024-01-31 09:30)", text),
                   "invalid_date"};
  return *time;
}

}  // namespace sluice::features::shortlink
