#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

std::string http_date(std::time_t time);
// Any of the three forms of RFC 9110.
std::optional<std::time_t> parse_http_date(std::string_view text);

}  // namespace sluice
