#pragma once

#include <cstdint>
#include <string_view>

namespace sluice::features::shortlink {

enum class DateOrder { unknown, day_first, month_first };

// A date as a spreadsheet or another shortener writes it, in Unix seconds. Without an offset it is UTC. Throws
// BadInput if it cannot be read, or could be read in two ways.
std::int64_t read_date(std::string_view text, DateOrder order);

}  // namespace sluice::features::shortlink
