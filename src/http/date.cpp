#include "sluice/http/date.hpp"

#include <algorithm>
#include <limits>

#include <fmt/chrono.h>

#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice {
namespace {

constexpr std::int32_t most_seconds = std::numeric_limits<std::int32_t>::max();

}  // namespace

std::string http_date(std::time_t time) { return fmt::format("{:%a, %d %b %Y %T} GMT", fmt::gmtime(time)); }

std::optional<std::time_t> parse_http_date(std::string_view text) {
  const std::string terminated{text};
  for (const char* form : {"%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %d %T %Y"}) {
    std::tm parts{};
    if (::strptime(terminated.c_str(), form, &parts)) return ::timegm(&parts);
  }
  return std::nullopt;
}

std::optional<std::chrono::seconds> parse_delta_seconds(std::string_view text) {
  if (text.empty() || !std::ranges::all_of(text, is_digit)) return std::nullopt;
  return std::chrono::seconds{parse_integer<std::int32_t>(text).value_or(most_seconds)};
}

Duration retry_after(const Headers& fields) {
  const std::string_view text = fields.find("Retry-After").value_or("");
  if (const std::optional<std::chrono::seconds> seconds = parse_delta_seconds(text)) return *seconds;
  return std::chrono::seconds{
      std::clamp<std::int64_t>(parse_http_date(text).value_or(0) - unix_time(), 0, most_seconds)};
}

}  // namespace sluice
