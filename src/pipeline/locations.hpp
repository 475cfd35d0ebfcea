#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "pipeline/route.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/regex.hpp"

namespace sluice {

struct LocationPattern {
  enum class Kind { exact, prefix, prefix_without_regex, regex, regex_ignoring_case, named };

  // Throws ConfigError.
  static LocationPattern of(const Directive& location);
  bool is_regex() const { return kind == Kind::regex || kind == Kind::regex_ignoring_case; }
  bool is_path() const { return !is_regex() && kind != Kind::named; }

  Kind kind;
  Argument text;
};

struct Location;

// The locations directly inside one block, searched by nginx's rules.
class Locations {
 public:
  struct Match {
    const Route* route = nullptr;
    bool final = false;  // The match is exact or by a regular expression, so outer expressions do not override it.
    bool needs_trailing_slash = false;
  };

  // Throws ConfigError for a duplicate.
  void add(std::unique_ptr<Location> location);
  Match find(std::string_view uri, Exchange& exchange) const;
  const Route* named(std::string_view name) const;

 private:
  const Location* longest_prefix(std::string_view uri) const;

  std::vector<std::unique_ptr<Location>> owned_;
  StringMap<const Location*> exact_;
  StringMap<const Location*> prefixes_;
  StringMap<const Location*> without_trailing_slash_;
  StringMap<const Location*> named_;
  std::set<std::size_t, std::greater<>> prefix_sizes_;
  std::vector<const Location*> regexes_;
};

struct Location {
  LocationPattern pattern;
  std::optional<Regex> regex;
  Route route;
  Locations nested;
};

}  // namespace sluice
