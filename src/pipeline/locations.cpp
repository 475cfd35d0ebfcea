#include "pipeline/locations.hpp"

namespace sluice {
namespace {

const Location* lookup(const StringMap<const Location*>& locations, std::string_view key) {
  const auto place = locations.find(key);
  return place == locations.end() ? nullptr : place->second;
}

}  // namespace

LocationPattern LocationPattern::of(const Directive& location) {
  const Argument& first = location[0];
  if (location.args.size() == 2) {
    constexpr Kind kinds[] = {Kind::exact, Kind::prefix_without_regex, Kind::regex, Kind::regex_ignoring_case};
    return {kinds[first.one_of({"=", "^~", "~", "~*"})], location[1]};
  }
  const std::string& text = first.text();
  if (text.starts_with('=')) return {Kind::exact, first.slice(1)};
  if (text.starts_with("~*")) return {Kind::regex_ignoring_case, first.slice(2)};
  if (text.starts_with('~')) return {Kind::regex, first.slice(1)};
  if (text.starts_with("^~")) return {Kind::prefix_without_regex, first.slice(2)};
  return {text.starts_with('@') ? Kind::named : Kind::prefix, first};
}

void Locations::add(std::unique_ptr<Location> location) {
  const Location* added = owned_.emplace_back(std::move(location)).get();
  const LocationPattern& pattern = added->pattern;
  if (pattern.is_regex()) return regexes_.push_back(added);

  const std::string& text = pattern.text.text();
  auto& table = pattern.kind == LocationPattern::Kind::exact ? exact_ : pattern.is_path() ? prefixes_ : named_;
  if (!table.emplace(text, added).second) pattern.text.fail("duplicate location \"" + pattern.text.shown() + '"');
  if (&table == &prefixes_) prefix_sizes_.insert(text.size());
  if (added->route.redirects_to_trailing_slash && text.ends_with('/')) {
    without_trailing_slash_.emplace(text.substr(0, text.size() - 1), added);
  }
}

const Location* Locations::longest_prefix(std::string_view uri) const {
  for (auto size = prefix_sizes_.lower_bound(uri.size()); size != prefix_sizes_.end(); ++size) {
    if (const Location* location = lookup(prefixes_, uri.substr(0, *size))) return location;
  }
  return nullptr;
}

Locations::Match Locations::find(std::string_view uri, Exchange& exchange) const {
  if (owned_.empty()) return {};
  if (const Location* exact = lookup(exact_, uri)) return {&exact->route, true};
  const Location* prefix = longest_prefix(uri);
  if (!prefix || prefix->pattern.text.text().size() < uri.size()) {
    if (const Location* folder = lookup(without_trailing_slash_, uri)) return {&folder->route, true, true};
  }

  Match match;
  if (prefix) {
    match = prefix->nested.find(uri, exchange);
    if (!match.route) match.route = &prefix->route;
    if (match.final || prefix->pattern.kind == LocationPattern::Kind::prefix_without_regex) return match;
  }
  for (const Location* location : regexes_) {
    if (!location->regex->match(uri, exchange)) continue;
    const Match inner = location->nested.find(uri, exchange);
    return {inner.route ? inner.route : &location->route, true};
  }
  return match;
}

const Route* Locations::named(std::string_view name) const {
  const Location* location = lookup(named_, name);
  return location ? &location->route : nullptr;
}

}  // namespace sluice
