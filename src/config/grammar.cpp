#include "config/grammar.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "config/unsupported_directives.hpp"

namespace sluice {
namespace {

std::string argument_count(const DirectiveRule& rule) {
  const std::string_view noun = rule.least_args == 1 ? "argument" : "arguments";
  if (rule.most_args == 0) return "no arguments";
  if (rule.most_args == DirectiveRule::many) return fmt::format("at least {} {}", rule.least_args, noun);
  if (rule.least_args == rule.most_args) return fmt::format("{} {}", rule.least_args, noun);
  return fmt::format("{} to {} arguments", rule.least_args, rule.most_args);
}

}  // namespace

const DirectiveRule& Grammar::rule_for(const Directive& directive) const {
  const std::string& context = directive.parent->name;
  std::vector<std::string_view> homes;
  for (auto [place, end] = rules_.equal_range(directive.name); place != end; ++place) {
    const DirectiveRule& rule = place->second;
    if (std::ranges::count(rule.in, context) > 0) return rule;
    homes.insert(homes.end(), rule.in.begin(), rule.in.end());
  }
  if (!homes.empty()) {
    directive.fail(fmt::format(R"("{}" directive is not allowed in {}; it belongs in {})", directive.name, context,
                               fmt::join(homes, ", ")));
  }
  if (is_unsupported_directive(directive.name))
    directive.fail(fmt::format(R"("{}" is not supported by Sluice)", directive.name));
  std::vector<std::string_view> known = names();
  known.emplace_back("include");
  // A slip for a directive that Sluice lacks must not be taken for a slip for its nearest neighbour.
  const bool is_near_unsupported = !suggestion(directive.name, unsupported_directives()).empty();
  directive.fail(fmt::format("unknown directive \"{}\"{}", directive.name,
                             is_near_unsupported ? "" : suggestion(directive.name, known)));
}

void Grammar::check_shape(const DirectiveRule& rule, const Directive& directive, bool opens_block) {
  if (opens_block && !rule.block) directive.fail(fmt::format(R"("{}" directive is not ended by ";")", rule.name));
  if (!opens_block && rule.block) directive.fail(fmt::format(R"("{}" directive has no opening "{{")", rule.name));
  const std::size_t given = directive.args.size();
  if (given < rule.least_args || given > rule.most_args) {
    directive.fail(fmt::format(R"("{}" takes {}, not {}{})", rule.name, argument_count(rule), given,
                               given > rule.most_args ? R"(; is a ";" missing?)" : ""));
  }
  const Directive* first = directive.parent->find(directive.name);
  if (!rule.repeats && first != &directive) {
    directive.fail(
        fmt::format(R"("{}" directive is duplicate; the first is at {})", rule.name, first->position.text()));
  }
}

std::vector<std::string_view> Grammar::names() const {
  std::vector<std::string_view> names;
  names.reserve(rules_.size());
  for (const auto& entry : rules_) names.push_back(entry.first);
  return names;
}

}  // namespace sluice
