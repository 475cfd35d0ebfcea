#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/config/directive.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice {

// A PCRE2 pattern, compiled by Loader::regex(). Any thread may match it.
class Regex {
 public:
  using DefineVariable = std::function<const Variable&(std::string_view name)>;

  Regex(const Argument& pattern, bool ignore_case, const DefineVariable& define_variable);

  // A match sets the request's $1 to $9 and the variables of named groups, so the subject must last as long as the
  // request. Throws std::runtime_error if the pattern backtracks beyond its budget.
  bool match(std::string_view subject, Exchange& exchange) const;
  // Tests for a match without setting any capture.
  bool matches(std::string_view subject) const { return count_groups(subject) > 0; }
  // The variables of its named groups.
  std::vector<const Variable*> variables() const;
  std::size_t group_count() const;

 private:
  int count_groups(std::string_view subject) const;

  struct Code;
  std::shared_ptr<const Code> code_;
};

}  // namespace sluice
