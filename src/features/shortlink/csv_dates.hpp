#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace date {
class time_zone;
}

namespace sluice::features::shortlink {

enum class DateOrder { unknown, day_first, month_first, year_first };

// How a file writes its dates.
struct DateStyle {
  DateOrder order = DateOrder::unknown;
  const date::time_zone* zone = nullptr;  // This is for dates that name no zone, and null stands for UTC.
};

// Throws BadInput.
DateStyle read_date_style(std::string_view order, std::string_view zone);

// Parses a date from a spreadsheet or another shortener into Unix seconds. Throws BadInput if the date is invalid, is
// after `latest`, or has two possible readings that are not after `latest`.
std::int64_t read_date(std::string_view text, const DateStyle& style,
                       std::int64_t latest = std::numeric_limits<std::int64_t>::max());

// Replaces the no-break spaces that spreadsheets put in times and numbers with ordinary spaces.
std::string with_plain_spaces(std::string_view text);

}  // namespace sluice::features::shortlink
