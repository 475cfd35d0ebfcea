#include "features/compression/accept_encoding.hpp"

#include <algorithm>

namespace sluice::features::compression {
namespace {

constexpr int full_quality = 1000;

// Reads the "q=0.5" after a coding. Anything malformed counts as 0, because an uncompressed reply is always safe.
int read_quality(std::string_view parameter) {
  if (parameter.empty()) return full_quality;
  if (!equals_ignoring_case(trim(take_until(parameter, '=')), "q")) return 0;
  parameter = trim(parameter);
  const std::string_view whole = take_until(parameter, '.');
  if ((whole != "0" && whole != "1") || parameter.size() > 3 || !std::ranges::all_of(parameter, is_digit)) return 0;
  const int quality = *parse_integer<int>(std::string{whole}.append(parameter).append(3 - parameter.size(), '0'));
  return quality > full_quality ? 0 : quality;
}

}  // namespace

int quality_of(const Headers& request, std::string_view coding) {
  std::optional<int> quality;
  for_each_item(request, "Accept-Encoding", [&](std::string_view item) {
    if (!quality && equals_ignoring_case(trim(take_until(item, ';')), coding)) quality = read_quality(trim(item));
  });
  return quality.value_or(0);
}

}  // namespace sluice::features::compression
