#pragma once

#include <map>
#include <string_view>

#include "sluice/config/directive.hpp"

namespace sluice {

// Which directives exist, and where each may stand.
class Grammar {
 public:
  void add(DirectiveRule rule) { rules_.emplace(rule.name, std::move(rule)); }

  // Both checks throw ConfigError.
  const DirectiveRule& rule_for(const Directive& directive) const;
  static void check_shape(const DirectiveRule& rule, const Directive& directive, bool opens_block);

  std::vector<std::string_view> names() const;

 private:
  std::multimap<std::string_view, DirectiveRule> rules_;
};

}  // namespace sluice
