#include "features/cache/cache_control.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

// Takes the next item of a list in which a quoted string may hold commas.
std::string_view take_item(std::string_view& rest) {
  std::size_t end = 0;
  for (bool is_quoted = false; end < rest.size() && (is_quoted || rest[end] != ','); ++end) {
    if (rest[end] == '"') is_quoted = !is_quoted;
    if (is_quoted && rest[end] == '\\') ++end;
  }
  // A quote that is never closed must not hide a later "private".
  if (end >= rest.size() && !trim(rest).ends_with('"')) return take_until(rest, ',');
  const std::string_view item = rest.substr(0, end);
  rest.remove_prefix(std::min(end + 1, rest.size()));
  return item;
}

bool is_well_formed(const Field& directive) {
  constexpr std::string_view times[] = {"max-age", "s-maxage", "stale-while-revalidate", "stale-if-error"};
  const auto is_its_name = [&](std::string_view name) { return equals_ignoring_case(name, directive.name); };
  return is_field_name(directive.name) && is_letter(directive.name[0]) &&
         (std::ranges::none_of(times, is_its_name) || parse_delta_seconds(directive.value));
}

}  // namespace

std::chrono::seconds delta_seconds(std::string_view text) {
  if (text.size() > 1 && text.starts_with('"') && text.ends_with('"')) text = text.substr(1, text.size() - 2);
  return parse_delta_seconds(text).value_or(std::chrono::seconds{0});
}

CacheControl::CacheControl(const Headers& fields, std::string_view field_name) {
  for (const Field& field : fields) {
    if (!equals_ignoring_case(field.name, field_name)) continue;
    for (std::string_view rest = field.value; !rest.empty();) {
      std::string_view item = take_item(rest);
      const std::string_view name = trim(take_until(item, '='));
      if (!name.empty()) directives_.push_back({name, trim(item)});
    }
  }
}

std::optional<CacheControl> CacheControl::for_gateways(const Headers& fields) {
  CacheControl control{fields, "CDN-Cache-Control"};
  if (control.directives_.empty() || !std::ranges::all_of(control.directives_, is_well_formed)) return std::nullopt;
  return control;
}

std::optional<std::chrono::seconds> CacheControl::time(std::string_view name) const {
  const Field* directive = find(name);
  return directive ? std::optional{delta_seconds(directive->value)} : std::nullopt;
}

const Field* CacheControl::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(directives_, [name](const Field& one) { return equals_ignoring_case(one.name, name); });
  return found == directives_.end() ? nullptr : &*found;
}

}  // namespace sluice::features::cache
