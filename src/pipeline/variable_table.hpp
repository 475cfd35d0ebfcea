#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "sluice/config/directive.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice {

// One configuration's variables, and the compiler of its templates.
class VariableTable {
 public:
  using Family = std::function<Variable(std::string_view)>;

  VariableTable();

  void add(std::string_view name, Variable variable);
  void add_family(std::string_view prefix, Family family) { families_.emplace(prefix, std::move(family)); }

  // These throw a ConfigError at `source`.
  const Variable& define(std::string_view name, const Argument& source);
  Variable& define_computed(std::string_view name, const Argument& source, VariableReader compute);
  Template compile(const Argument& source);
  Template made_exact(const Template& text);

  // Both pass the change on to the variables that are derived from this one.
  bool add_sources(const Variable& variable, Sources sources, Sources empty_without);
  void derive(const Variable& variable, const Template& text, Sources kept);

  // Visits every variable that templates may read, and says whether the configuration defines it.
  void for_each(const std::function<void(Variable&, bool is_defined)>& visit);

  // This lookup changes nothing, so any thread may call it.
  std::optional<Variable> copy_of(std::string_view name) const;

 private:
  struct Derived {
    const Variable* variable;
    Sources kept;
  };

  void pass_on(const Variable& from, const Derived& to);
  Variable* find(std::string_view name);
  void compile_variables(std::string_view text, const Argument& source, std::vector<Template::Part>& parts);

  std::map<std::string, Variable, std::less<>> variables_;
  std::map<std::string, Variable, std::less<>> family_members_;
  // The descending order tries the longer of two prefixes first.
  std::map<std::string, Family, std::greater<>> families_;
  std::set<const Variable*> computed_;
  std::multimap<const Variable*, Derived> derived_;
  std::map<const Variable*, Variable> exact_;
  std::array<Variable, 10> captures_;
};

}  // namespace sluice
