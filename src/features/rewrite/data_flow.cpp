#include "features/rewrite/data_flow.hpp"

#include <set>

#include "features/rewrite/condition.hpp"
#include "sluice/field_variables.hpp"

namespace sluice::features::rewrite {
namespace {

std::vector<Template> texts_of(const Directive& directive, Loader& loader) {
  if (directive.name == "if") return Condition{directive, loader}.texts();
  if (directive.name == "set" || directive.name == "rewrite") return {loader.compile(directive[1])};
  if (directive.name == "return") return {loader.compile(directive.args.back())};
  return {};
}

// Itself, and the directives in it if it is an `if`.
std::vector<const Directive*> steps_of(const Directive& directive) {
  std::vector<const Directive*> steps{&directive};
  if (directive.name != "if") return steps;
  for (const auto& child : directive.children) steps.push_back(child.get());
  return steps;
}

void record_assignment(const Directive& set, Loader& loader) {
  const Variable& variable = loader.define_variable(set[0]);
  const Template value = loader.compile(set[1]);
  loader.derive(variable, value, ~Sources{});
  // An empty value is how a variable is declared for Lua to fill.
  if (set[1] == "") loader.add_sources(variable, source::script | sources_of_part(variable.name));
  if (set.parent->name != "if") return;
  const bool copies_a_group = std::ranges::any_of(value.parts(), &Template::Part::is_capture);
  for (const Template& text : texts_of(*set.parent, loader)) {
    loader.derive(variable, text, copies_a_group ? ~Sources{} : source::late);
  }
}

// What follows a directive that waits for authentication waits too. Returns whether anything was new.
bool record_waiting(const Directive& location, Loader& loader) {
  bool changed = false;
  Sources awaited = 0;
  for (const auto& child : location.children) {
    const std::vector<const Directive*> steps = steps_of(*child);
    for (const Directive* step : steps) {
      for (const Template& text : texts_of(*step, loader)) awaited |= text.sources() & source::authentication;
    }
    for (const Directive* step : steps) {
      if (step->name == "set") changed |= loader.add_sources(loader.define_variable((*step)[0]), awaited);
    }
  }
  return changed;
}

}  // namespace

void record_sources(Loader& loader) {
  std::set<const Directive*> locations;
  for (const Directive* set : loader.everywhere("set")) {
    record_assignment(*set, loader);
    if (const Directive* location = set->enclosing("location")) locations.insert(location);
  }
  for (const Directive* branch : loader.everywhere("if")) {
    const Condition condition{*branch, loader};
    for (const Variable* group : condition.groups()) loader.derive(*group, condition.texts().front(), ~Sources{});
  }
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Directive* location : locations) changed |= record_waiting(*location, loader);
  }
}

bool needs_authentication(const Directive& directive, Sources authentication, Loader& loader) {
  Sources read = 0;
  for (const Directive* step : steps_of(directive)) {
    for (const Template& text : texts_of(*step, loader)) {
      loader.require_values(text, source::late & ~authentication, *step);
      read |= text.sources();
    }
  }
  return (read & authentication) != 0;
}

}  // namespace sluice::features::rewrite
