#pragma once

#include <set>

#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::rewrite {

// Tracks the sources of each variable in the rewrite phase, and finds the directives that must wait for authentication.
class DataFlow {
 public:
  // Tells the loader the sources of the variables that the phase assigns.
  void record_sources(Loader& loader);

  // Returns the block's directives that must run after authentication: those that read an identity, and those that
  // would change the result by overtaking them. Throws ConfigError if a variable would still be empty then.
  std::set<const Directive*> postponed_in(const Directive& block, Loader& loader) const;

 private:
  void record_assignment(const Directive& set, Loader& loader) const;

  // Only `set` assigns these variables, so their sources in other locations do not matter.
  std::set<const Variable*> only_set_;
  std::set<const Variable*> set_non_empty_;
};

}  // namespace sluice::features::rewrite
