#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/base/clock.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

std::string http_date(std::time_t time);
// Parses any of the three date formats of RFC 9110.
std::optional<std::time_t> parse_http_date(std::string_view text);
// Parses RFC 9111's delta-seconds. A number that overflows counts as the longest time.
std::optional<std::chrono::seconds> parse_delta_seconds(std::string_view text);

// How long Retry-After asks for, in seconds or as a date. It is 0 if the field is missing or malformed.
Duration retry_after(const Headers& fields);

// The text is valid until the next call on this thread.
std::string_view current_http_date();

}  // namespace sluice
