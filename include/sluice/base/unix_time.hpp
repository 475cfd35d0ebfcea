#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

template <class Unit = std::chrono::seconds>
std::int64_t unix_time() {
  return std::chrono::floor<Unit>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Parses RFC 3339 with any offset, or Unix seconds. The year must be from 1970 to 9999.
std::optional<std::int64_t> parse_time(std::string_view text);
// Parses the whole text in a format of the date library. A time without an offset is UTC.
std::optional<std::int64_t> parse_time(std::string_view text, const char* format);
std::string rfc3339(std::int64_t seconds);

}  // namespace sluice
