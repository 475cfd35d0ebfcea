#include "sluice/http/date.hpp"

#include <fmt/chrono.h>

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

}  // namespace sluice
