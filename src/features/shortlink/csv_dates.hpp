#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace sluice::features::shortlink {

enum class DateOrder { unknown, day_first, month_first, year_first };

// Parses a date from a spreadsheet or another shortener into Unix seconds. A date without an offset is UTC. Throws
// BadInput if the date is invalid, is after `latest`, or has two possible readings that are not after `latest`.
std::int64_t read_date(std::string_view text, DateOrder order,
                       std::int64_t latest = std::numeric_limits<std::int64_t>::max());

// Replaces the no-break spaces that spreadsheets put in times and numbers with ordinary spaces.
std::string with_plain_spaces(std::string_view text);

}  // namespace sluice::features::shortlink
