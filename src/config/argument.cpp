#include <algorithm>

#include <fmt/format.h>

#include "sluice/base/text.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/http/message.hpp"

namespace sluice {
namespace {

// Removes and returns the leading characters that pass a test.
template <class Test>
std::string_view take_while(std::string_view& rest, Test test) {
  const std::string_view taken{rest.begin(), std::ranges::find_if_not(rest, test)};
  rest.remove_prefix(taken.size());
  return taken;
}

std::optional<Duration> parse_duration(std::string_view rest) {
  constexpr std::int64_t day = 86'400'000;
  constexpr std::pair<std::string_view, std::int64_t> units[] = {{"y", 365 * day}, {"M", 30 * day},  {"w", 7 * day},
                                                                 {"d", day},       {"h", 3'600'000}, {"m", 60'000},
                                                                 {"s", 1000},      {"", 1000},       {"ms", 1}};
  constexpr std::int64_t longest = 3650 * day;
  if (rest.empty()) return std::nullopt;
  std::int64_t total = 0;
  while (!rest.empty()) {
    const std::optional<std::int64_t> count = parse_integer(take_while(rest, is_digit));
    const auto* unit = std::ranges::find(units, take_while(rest, is_letter), [](auto entry) { return entry.first; });
    if (!count || unit == std::end(units) || *count > (longest - total) / unit->second) return std::nullopt;
    total += *count * unit->second;
    rest = trim(rest);
  }
  return Duration{total};
}

}  // namespace

Argument::Argument(const Directive& directive, Position position, std::string text, std::vector<Expansion> expansions)
    : directive_(&directive),
      position_(std::move(position)),
      text_(std::move(text)),
      expansions_(std::move(expansions)) {}

std::string Argument::shown() const {
  std::string written;
  std::size_t copied = 0;
  for (const Expansion& expansion : expansions_) {
    written.append(text_, copied, expansion.offset - copied).append(expansion.source);
    copied = expansion.offset + expansion.size;
  }
  return written.append(text_, copied);
}

Argument Argument::slice(std::size_t offset, std::size_t size) const {
  std::string text = text_.substr(offset, size);
  std::vector<Expansion> overlapping;
  for (const Expansion& expansion : expansions_) {
    const std::size_t begin = std::max(expansion.offset, offset);
    const std::size_t end = std::min(expansion.offset + expansion.size, offset + text.size());
    if (begin < end) overlapping.push_back({begin - offset, end - begin, expansion.source});
  }
  return {*directive_, position_, std::move(text), std::move(overlapping)};
}

bool Argument::flag() const {
  if (equals_ignoring_case(text_, "on")) return true;
  if (equals_ignoring_case(text_, "off")) return false;
  fail_expecting(R"("on" or "off")");
}

std::int64_t Argument::integer(std::int64_t least, std::int64_t most) const {
  const std::optional<std::int64_t> value = parse_integer(text_);
  if (!value || *value < least || *value > most) fail_expecting(fmt::format("a number from {} to {}", least, most));
  return *value;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  std::string_view rest = text;
  const std::optional<std::int64_t> count = parse_integer(take_while(rest, is_digit));
  const std::size_t unit = rest.empty() ? 0 : std::string_view{"_kmg"}.find(to_lower(rest[0]), 1);
  if (!count || rest.size() > 1 || unit > 3 || *count > (std::numeric_limits<std::int64_t>::max() >> (10 * unit))) {
    return std::nullopt;
  }
  return static_cast<std::uint64_t>(*count) << (10 * unit);
}

std::uint64_t Argument::size() const {
  const std::optional<std::uint64_t> value = parse_size(text_);
  if (!value) fail_expecting("a size such as 512, 8k or 10m");
  return *value;
}

Duration Argument::duration() const {
  const std::optional<Duration> value = parse_duration(text_);
  if (!value) fail_expecting("a time of up to 10 years, such as 500ms, 10s or 1h30m");
  return *value;
}

std::size_t Argument::one_of(const std::vector<std::string_view>& names) const {
  const auto place = std::ranges::find(names, text_);
  if (place == names.end()) {
    fail_expecting(fmt::format("one of {}{}", fmt::join(names, ", "), suggestion(text_, names)));
  }
  return place - names.begin();
}

const std::string& Argument::field_name() const {
  if (!is_field_name(text_)) fail_expecting("the name of a header");
  return text_;
}

void Argument::fail(std::string_view message, std::string_view missing) const { position_.fail(message, missing); }

void Argument::fail_expecting(std::string_view expected) const {
  // A line of a block such as `geo` has no name of its own.
  const Directive& named = directive_->name == "entry" && directive_->parent ? *directive_->parent : *directive_;
  std::string value = shown();
  // What stands before the "@" of an address may hold a password.
  if (const std::size_t at = value.rfind('@'); at != std::string::npos && value.find(':') < at)
    value.replace(0, at, "…");
  fail(fmt::format(R"(invalid value "{}" in "{}": expected {})", value, named.name, expected));
}

}  // namespace sluice
