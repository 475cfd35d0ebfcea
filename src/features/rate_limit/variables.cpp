#include "features/rate_limit/variables.hpp"

#include "features/rate_limit/decision.hpp"

namespace sluice::features::rate_limit {
namespace {

template <class Read>
Variable of_most_restrictive(Read read) {
  return Variable::given_by(source::decision, [read](Exchange& exchange) -> Value {
    const Decision* decision = Decisions::of(exchange);
    const Charge* charge = decision ? decision->most_restrictive(true) : nullptr;
    return charge ? Value{read(*charge, exchange.arena)} : std::nullopt;
  });
}

Value status(Exchange& exchange) {
  const Decision* decision = Decisions::of(exchange);
  if (!decision || decision->charges().empty()) return std::nullopt;
  if (decision->outcome() == Decision::Outcome::rejected) return "REJECTED";
  if (decision->outcome() == Decision::Outcome::unavailable) return "UNAVAILABLE";
  const Charge* charge = decision->most_restrictive(true);
  return charge && charge->check.result.retry_after_ms > 0 ? "SHADOW_REJECTED" : "PASSED";
}

}  // namespace

void declare_variables(Registry& registry) {
  registry.variable("rate_limit_status", Variable::given_by(source::decision, status));
  registry.variable("rate_limit_zone",
                    of_most_restrictive([](const Charge& charge, Arena&) -> Value { return charge.zone().name; }));
  registry.variable("rate_limit_limit", of_most_restrictive([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(charge.capacity());
                    }));
  registry.variable("rate_limit_used", of_most_restrictive([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(charge.check.result.used);
                    }));
  registry.variable("rate_limit_remaining", of_most_restrictive([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(charge.remaining());
                    }));
  registry.variable("rate_limit_reset", of_most_restrictive([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(seconds_to_reset(charge));
                    }));
}

}  // namespace sluice::features::rate_limit
