#include "features/otel/traceparent.hpp"

#include <charconv>

namespace sluice::features::otel {

std::optional<TraceParent> parse_traceparent(std::string_view text) {
  constexpr std::size_t size = 55;
  if (text.size() < size || text.substr(0, size).find_first_not_of("0123456789abcdef-") != std::string_view::npos)
    return std::nullopt;
  bool is_valid = text[2] == '-' && text[35] == '-' && text[52] == '-';
  const auto number = [&](std::size_t start, std::size_t digits) {
    std::uint64_t value = 0;
    const char* end = text.data() + start + digits;
    is_valid &= std::from_chars(text.data() + start, end, value, 16).ptr == end;
    return value;
  };
  const std::uint64_t version = number(0, 2);
  const TraceParent parent{{number(3, 16), number(19, 16)}, number(36, 16), (number(53, 2) & 1) != 0};
  // A later version may add fields.
  is_valid &= version != 0xff && (text.size() == size || (version > 0 && text[size] == '-'));
  return is_valid && parent.trace_id != TraceId{} && parent.span_id != 0 ? std::optional{parent} : std::nullopt;
}

}  // namespace sluice::features::otel
