#pragma once

#include <set>

#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::rewrite {

// Follows values through the rewrite phase: where each variable's may come from, and which directives must wait for it.
class DataFlow {
 public:
  // Tells the loader the sources of the variables that the phase assigns.
  void record_sources(Loader& loader);

  // Those of a block's own directives that run after its authentication: the ones that read an identity, and any
  // that would change the result by going ahead of them. Refuses a variable that would be empty even then.
  std::set<const Directive*> postponed_in(const Directive& block, Loader& loader) const;

 private:
  void record_assignment(const Directive& set, Loader& loader) const;

  std::set<const Variable*> only_set_;  // by `set`, so that another location's value is no concern of this one
  std::set<const Variable*> set_to_something_;
};

}  // namespace sluice::features::rewrite
