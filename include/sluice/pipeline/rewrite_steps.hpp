#pragma once

#include <functional>

#include "sluice/pipeline/route_builder.hpp"

namespace sluice {

// It never waits.
using RewriteStep = std::function<Verdict(Exchange&)>;

// A feature with this base has directives that run among `set`, `rewrite` and `return`, in the file's order.
class RewriteSteps {
 public:
  virtual ~RewriteSteps() = default;
  // Empty if the directive is not one of them.
  virtual RewriteStep rewrite_step(const Directive& directive, RouteBuilder& route) = 0;
};

}  // namespace sluice
