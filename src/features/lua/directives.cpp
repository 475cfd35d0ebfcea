#include "features/lua/directives.hpp"

#include <fmt/format.h>

namespace sluice::features::lua {
namespace {

std::vector<std::string_view> contexts_of(Phase phase) {
  if (phase <= Phase::exit_worker) return {"http"};
  if (phase == Phase::set) return {"server", "location", "if"};
  if (phase <= Phase::server_rewrite) return {"http", "server"};
  if (phase == Phase::content) return {"location", "if"};
  if (phase == Phase::balancer) return {"upstream"};
  return any_http_level_or_if;
}

}  // namespace

std::vector<Phase> script_phases() {
  std::vector<Phase> phases(static_cast<std::size_t>(Phase::timer));
  for (std::size_t i = 0; i < phases.size(); ++i) phases[i] = static_cast<Phase>(i);
  return phases;
}

const std::array<std::string, 3>& directives_of(Phase phase) {
  static const auto names = [] {
    std::map<Phase, std::array<std::string, 3>> all;
    for (const Phase one : script_phases()) {
      const std::string stem = fmt::format("{}_by_lua", name_of(one));
      all[one] = {stem, stem + "_block", stem + "_file"};
    }
    return all;
  }();
  return names.at(phase);
}

void declare_script_directives(Registry& registry) {
  for (const Phase phase : script_phases()) {
    const auto& [string_form, block_form, file_form] = directives_of(phase);
    const bool is_set = phase == Phase::set;
    DirectiveRule rule{.in = contexts_of(phase),
                       .least_args = is_set ? 2U : 1U,
                       .most_args = is_set ? DirectiveRule::many : 1,
                       .repeats = is_set,
                       .makes_reply = phase == Phase::content};
    for (const std::string* name : {&string_form, &file_form}) {
      rule.name = *name;
      registry.directive(rule);
    }
    rule.name = block_form;
    rule.most_args = --rule.least_args;
    rule.block = true;
    registry.directive(rule);
  }
}

const Directive* script_in(const Directive& block, Phase phase) {
  const Directive* found = nullptr;
  for (const std::string& name : directives_of(phase)) {
    const Directive* directive = block.find(name);
    if (directive && found)
      directive->fail(
          fmt::format(R"("{}" cannot share a block with "{}" at {})", name, found->name, found->position.text()));
    if (directive) found = directive;
  }
  return found;
}

const Directive* nearest_script(const Directive& block, Phase phase) {
  const Directive* own = script_in(block, phase);
  return own || !block.parent ? own : nearest_script(*block.parent, phase);
}

}  // namespace sluice::features::lua
