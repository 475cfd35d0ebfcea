#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace sluice::features::shortlink {

enum class DateOrder { unknown, day_first, month_first, year_first };

// A date as a spreadsheet or another shortener writes it, in Unix seconds. Without an offset it is UTC. Throws
// BadInput if it cannot be read, or could be read in two ways that are no later than `latest`.
std::int64_t read_date(std::string_view text, DateOrder order,
                       std::int64_t latest = std::numeric_limits<std::int64_t>::max());

// Spreadsheets put no-break spaces in times and numbers.
std::string with_plain_blanks(std::string_view text);

}  // namespace sluice::features::shortlink
