#pragma once

#include <filesystem>
#include <optional>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::rewrite {

// The condition of an `if` directive.
class Condition {
 public:
  // Defines a variable for each named capture in the condition's regex.
  static void define(const Directive& directive, Loader& loader);
  Condition(const Directive& directive, Loader& loader);

  std::vector<Template> texts() const { return {subject_, other_}; }
  bool has_groups() const { return has_groups_; }
  // Returns the variables that a match sets.
  std::vector<const Variable*> groups() const {
    return pattern_ ? pattern_->variables() : std::vector<const Variable*>{};
  }

  bool holds(Exchange& exchange) const { return test(exchange) != negated_; }

 private:
  enum class Kind { truth, equal, pattern, file, folder, exists, executable };

  bool test(Exchange& exchange) const;

  Kind kind_ = Kind::truth;
  bool negated_ = false;
  bool has_groups_ = false;
  Template subject_;
  Template other_;
  std::optional<Regex> pattern_;
  std::filesystem::path prefix_;
};

}  // namespace sluice::features::rewrite
