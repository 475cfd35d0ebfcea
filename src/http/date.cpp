#include "sluice/http/date.hpp"

#include <algorithm>
#include <limits>

#include <fmt/chrono.h>

#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice {

std::string http_date(std::time_t time) { return fmt::format("{:%a, %d %b %Y %T} GMT", fmt::gmtime(time)); }

std::optional<std::time_t> parse_http_date(std::string_view text) {
  const std::string terminated{text};
  for (const char* form : {"%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %d %T %Y"}) {
    std::tm parts{};
    if (::strptime(terminated.c_str(), form, &parts)) return ::timegm(&parts);
  }
  return std::nullopt;
}

Duration retry_after(const Headers& fields) {
  const std::string_view text = fields.find("Retry-After").value_or("");
  // A number of seconds may have any length, so one that overflows counts as the longest.
  constexpr std::int32_t longest = std::numeric_limits<std::int32_t>::max();
  const bool is_number = !text.empty() && std::ranges::all_of(text, is_digit);
  const std::int64_t seconds =
      is_number ? parse_integer<std::int32_t>(text).value_or(longest) : parse_http_date(text).value_or(0) - unix_time();
  return std::chrono::seconds{std::clamp<std::int64_t>(seconds, 0, longest)};
}

}  // namespace sluice
