#include "pipeline/variable_table.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_'; }

void add_literal(std::vector<Template::Part>& parts, std::string_view text) {
  if (text.empty()) return;
  if (parts.empty() || parts.back().variable) parts.emplace_back();
  parts.back().literal += text;
}

}  // namespace

VariableTable::VariableTable() {
  for (std::size_t i = 0; i < captures_.size(); ++i) {
    captures_[i].read = [i](Exchange& exchange) { return exchange.variables.captures[i]; };
  }
}

void VariableTable::add(std::string_view name, Variable variable) {
  variable.name = name;
  variables_.emplace(name, std::move(variable));
}

Variable* VariableTable::find(std::string_view name) {
  const std::string lowered = lower_case(name);
  if (const auto place = variables_.find(lowered); place != variables_.end()) return &place->second;
  if (const auto place = family_members_.find(name); place != family_members_.end()) return &place->second;
  std::optional<Variable> member = copy_of(name);
  return member ? &family_members_.emplace(name, std::move(*member)).first->second : nullptr;
}

std::optional<Variable> VariableTable::copy_of(std::string_view name) const {
  const std::string lowered = lower_case(name);
  if (const auto place = variables_.find(lowered); place != variables_.end()) return place->second;
  for (const auto& [prefix, family] : families_) {
    if (!lowered.starts_with(prefix)) continue;
    Variable member = family(name.substr(prefix.size()));
    member.name = prefix + std::string{name.substr(prefix.size())};
    return member;
  }
  return std::nullopt;
}

const Variable& VariableTable::define(std::string_view name, const Argument& source) {
  if (name.empty() || is_digit(name[0]) || !std::ranges::all_of(name, is_name_character)) {
    source.fail_expecting("a variable such as $name");
  }
  const std::string lowered = lower_case(name);
  if (const auto place = variables_.find(lowered); place != variables_.end()) {
    if (!place->second.write) source.fail(fmt::format("the built-in variable \"${}\" cannot be set", lowered));
    return place->second;
  }
  // As in nginx, a member of a family, such as $arg_page, can be set. Until then it has its usual value.
  const Variable* shadowed = find(name);
  Variable& variable = variables_[lowered];
  variable.name = lowered;
  variable.needs_body = shadowed && shadowed->needs_body;
  variable.sources = shadowed ? shadowed->sources : 0;
  variable.write = [&variable](Exchange& exchange, std::string_view value) {
    exchange.variables.assign(variable, value);
  };
  variable.read = [&variable, shadowed](Exchange& exchange) {
    const Value value = exchange.variables.find(variable);
    return value || !shadowed ? value : shadowed->read(exchange);
  };
  if (shadowed && shadowed->read_exact) {
    variable.read_exact = [&variable, shadowed](Exchange& exchange) {
      const Value value = exchange.variables.find(variable);
      return value ? value : shadowed->read_exact(exchange);
    };
  }
  return variable;
}

Variable& VariableTable::define_computed(std::string_view name, const Argument& source, VariableReader compute) {
  Variable& variable = variables_.at(lower_case(name));
  if (!computed_.insert(&variable).second) source.fail(fmt::format("\"${}\" is defined twice", name));
  variable.read = [&variable, compute = std::move(compute)](Exchange& exchange) {
    if (const Value known = exchange.variables.find(variable)) return known;
    // A cached value would hide what a later phase supplies.
    if (variable.is_volatile || (variable.sources & source::late)) return Value{compute(exchange).value_or("")};
    exchange.variables.assign(variable, "");  // A definition that refers to itself reads this empty value.
    exchange.variables.assign(variable, compute(exchange).value_or(""));
    return exchange.variables.find(variable);
  };
  return variable;
}

Template VariableTable::compile(const Argument& source) {
  const std::string_view text = source.text();
  std::vector<Template::Part> parts;
  std::size_t compiled = 0;
  for (const Argument::Expansion& expansion : source.expansions()) {
    compile_variables(text.substr(compiled, expansion.offset - compiled), source, parts);
    // A "$" inside a secret does not start a variable.
    add_literal(parts, text.substr(expansion.offset, expansion.size));
    compiled = expansion.offset + expansion.size;
  }
  compile_variables(text.substr(compiled), source, parts);
  return Template{std::move(parts)};
}

Template VariableTable::made_exact(const Template& text) {
  std::vector<Template::Part> parts = text.parts();
  for (Template::Part& part : parts) {
    if (!part.variable || !part.variable->read_exact) continue;
    Variable& exact = exact_.try_emplace(part.variable, *part.variable).first->second;
    exact.read = exact.read_exact;
    part.variable = &exact;
  }
  return Template{std::move(parts)};
}

bool VariableTable::add_sources(const Variable& variable, Sources sources, Sources empty_without) {
  auto* const changed = const_cast<Variable*>(&variable);  // This table owns the variable.
  if (((sources & ~changed->sources) == 0 && (empty_without & ~changed->empty_without) == 0)) return false;
  changed->sources |= sources;
  changed->empty_without |= empty_without;
  const auto [first, last] = derived_.equal_range(changed);
  for (auto entry = first; entry != last; ++entry) pass_on(*changed, entry->second);
  return true;
}

void VariableTable::for_each(const std::function<void(Variable&, bool)>& visit) {
  for (auto& [name, variable] : variables_) visit(variable, static_cast<bool>(variable.write));
  for (auto& [name, variable] : family_members_) visit(variable, false);
  for (auto& [original, variable] : exact_) visit(variable, static_cast<bool>(variable.write));
}

void VariableTable::derive(const Variable& variable, const Template& text, Sources kept) {
  for (const Template::Part& part : text.parts()) {
    if (part.variable) pass_on(*part.variable, derived_.emplace(part.variable, Derived{&variable, kept})->second);
  }
}

// An assignment is checked where it stands, but a computed variable reads its sources wherever it is read.
void VariableTable::pass_on(const Variable& from, const Derived& to) {
  add_sources(*to.variable, from.sources & (to.kept | source::unlogged),
              computed_.contains(to.variable) ? from.empty_without : 0);
}

void VariableTable::compile_variables(std::string_view text, const Argument& source,
                                      std::vector<Template::Part>& parts) {
  while (text.find('$') != std::string_view::npos) {
    add_literal(parts, take_until(text, '$'));
    std::string_view name;
    if (text.starts_with('{')) {
      if (text.find('}') == std::string_view::npos) source.fail(R"(a "${" has no closing "}")");
      name = take_until(text, '}').substr(1);
    } else {
      const bool is_capture = !text.empty() && is_digit(text[0]);
      name = {text.begin(), is_capture ? text.begin() + 1 : std::ranges::find_if_not(text, is_name_character)};
      text.remove_prefix(name.size());
    }
    if (name.empty()) source.fail_expecting(R"(a variable's name after "$")");
    if (name.size() == 1 && name[0] >= '1' && name[0] <= '9') {
      parts.push_back({.variable = &captures_[name[0] - '0'], .is_capture = true});
    } else if (const Variable* variable = find(name)) {
      parts.push_back({.variable = variable});
    } else {
      std::vector<std::string_view> known;
      for (const auto& entry : variables_) known.push_back(entry.first);
      std::string hint = suggestion(name, known);
      if (!hint.empty()) hint.insert(hint.find('"') + 1, "$");
      source.fail(fmt::format("unknown variable \"${}\"{}", name, hint), name);
    }
  }
  add_literal(parts, text);
}

}  // namespace sluice
