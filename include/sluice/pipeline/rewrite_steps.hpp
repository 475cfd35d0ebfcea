#pragma once

#include <functional>

#include "sluice/pipeline/route_builder.hpp"

namespace sluice {

// One step of the rewrite phase. A step never suspends.
using RewriteStep = std::function<Verdict(Exchange&)>;

// A feature with this base has directives that run among `set`, `rewrite` and `return`, in the file's order.
class RewriteSteps {
 public:
  virtual ~RewriteSteps() = default;
  // Returns an empty function if the directive is not one of this feature's steps.
  virtual RewriteStep rewrite_step(const Directive& directive, RouteBuilder& route) = 0;
};

}  // namespace sluice
