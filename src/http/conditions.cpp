#include "sluice/http/conditions.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"
#include "sluice/http/entity_tag.hpp"

namespace sluice {
namespace {

constexpr std::size_t most_ranges = 256;

// The result is absent if the range is malformed, and has size 0 if the range lies beyond the file.
std::optional<ByteRange> parse_range(std::string_view text, std::uint64_t file_size) {
  if (text.find('-') == std::string_view::npos) return std::nullopt;
  const std::string_view from = trim(take_until(text, '-'));
  const std::string_view to = trim(text);
  const auto first = parse_integer<std::uint64_t>(from);
  const auto last = parse_integer<std::uint64_t>(to);
  if (from.empty()) {
    if (!last) return std::nullopt;
    return ByteRange{file_size - std::min(*last, file_size), std::min(*last, file_size)};
  }
  if (!first || (!last && !to.empty())) return std::nullopt;
  const std::uint64_t end = std::min(last.value_or(file_size), file_size - 1) + 1;
  return ByteRange{*first, end > *first ? end - *first : 0};
}

}  // namespace

int judge_preconditions(const Headers& request, const Validators& file, ModifiedSince rule) {
  if (const auto tags = request.find("If-Match")) {
    if (!lists_entity_tag(*tags, file.etag, false)) return 412;
  } else if (const auto date = request.find("If-Unmodified-Since")) {
    if (parse_http_date(*date).value_or(file.modified) < file.modified) return 412;
  }
  return is_not_modified(request, file.etag, rule, [&file] { return std::optional{file.modified}; }) ? 304 : 200;
}

bool range_applies(const Headers& request, const Validators& file) {
  const auto validator = request.find("If-Range");
  if (!validator) return true;
  return validator->ends_with('"') ? *validator == file.etag && !file.etag.starts_with("W/")
                                   : parse_http_date(*validator) == file.modified;
}

std::optional<std::vector<ByteRange>> parse_ranges(std::string_view field, std::uint64_t file_size) {
  if (!equals_ignoring_case(take_until(field, '='), "bytes") || field.empty() || file_size == 0) return std::nullopt;
  std::vector<ByteRange> ranges;
  std::uint64_t total = 0;
  while (!field.empty()) {
    const std::optional<ByteRange> range = parse_range(take_until(field, ','), file_size);
    if (!range) return std::vector<ByteRange>{};
    if (range->size > 0) ranges.push_back(*range);
    total += range->size;
    // Overlapping ranges would make a small request cost many times the file.
    if (total > file_size || ranges.size() > most_ranges) return std::nullopt;
  }
  return ranges;
}

}  // namespace sluice
