#include "sluice/http/date.hpp"

#include <fmt/chrono.h>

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
  const std::optional<std::int32_t> seconds = parse_integer<std::int32_t>(text);
  return std::chrono::seconds{
      std::max<std::int64_t>(0, seconds ? *seconds : parse_http_date(text).value_or(0) - unix_time())};
}

}  // namespace sluice
