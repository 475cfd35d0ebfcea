#pragma once

#include <algorithm>

#include "features/rate_limit/decision.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::rate_limit {

// Lets Redis finish the decision, in a span of the request's trace, and then runs the step that `conclude` returns.
template <class Conclude>
Task<Verdict> wait_for_redis(Decision& decision, Exchange& exchange, Conclude conclude) {
  CallSpan span{exchange, Callee::redis, "rate limit"};
  co_await decision.ask_redis();
  span.end(std::ranges::any_of(decision.charges(), &Charge::redis_failed));
  const Step rest = conclude();
  co_return co_await rest;
}

}  // namespace sluice::features::rate_limit
