#include "features/rate_limit/report.hpp"

namespace sluice::features::rate_limit {
namespace {

// What the fields say of one zone, so that each number is spelt once.
struct Figures {
  Figures(const Charge& charge, Arena& arena)
      : quota(arena.keep_integer(charge.claim.reading.quota)),
        remaining(arena.keep_integer(charge.remaining())),
        reset(arena.keep_integer(seconds_to_reset(charge))) {}

  std::string_view quota;
  std::string_view remaining;
  std::string_view reset;
};

// The fields of the IETF draft "RateLimit header fields for HTTP".
void add_ietf_fields(const Decision& decision, const Charge& tightest, const Figures& of_tightest, Exchange& exchange) {
  Arena& arena = exchange.arena;
  std::string_view policies;
  std::string_view states;
  for (const Charge& charge : decision.charges()) {
    if (charge.source == Charge::Source::none || charge.claim.shadow) continue;
    const Figures figures = &charge == &tightest ? of_tightest : Figures{charge, arena};
    const std::string_view opening = policies.empty() ? "\"" : ", \"";
    const std::string_view name = charge.zone().name;
    if (charge.is_slot()) {
      policies = arena.join({policies, opening, name, "\";q=", figures.quota, ";qu=\"concurrent-requests\""});
      states = arena.join({states, opening, name, "\";r=", figures.remaining});
    } else {
      const std::string_view window = arena.keep_integer(whole_seconds(charge.claim.policy.window));
      policies = arena.join({policies, opening, name, "\";q=", figures.quota, ";w=", window});
      states = arena.join({states, opening, name, "\";r=", figures.remaining, ";t=", figures.reset});
    }
  }
  exchange.response.headers.add("RateLimit-Policy", policies);
  exchange.response.headers.add("RateLimit", states);
}

template <class Read>
Variable of_tightest(Read read) {
  return Variable::given_by(source::decision, [read](Exchange& exchange) -> Value {
    const Decision* decision = Decisions::of(exchange);
    const Charge* charge = decision ? decision->tightest(true) : nullptr;
    return charge ? Value{read(*charge, exchange.arena)} : std::nullopt;
  });
}

Value status(Exchange& exchange) {
  const Decision* decision = Decisions::of(exchange);
  if (!decision || decision->charges().empty()) return std::nullopt;
  if (decision->outcome() == Decision::Outcome::rejected) return "REJECTED";
  if (decision->outcome() == Decision::Outcome::unavailable) return "UNAVAILABLE";
  const Charge* charge = decision->tightest(true);
  return charge && charge->claim.reading.retry > 0 ? "SHADOW_REJECTED" : "PASSED";
}

}  // namespace

std::int64_t seconds_to_reset(const Charge& charge) {
  const Reading& reading = charge.claim.reading;
  return whole_seconds(reading.retry > 0 ? reading.retry : reading.reset);
}

void LimitHeaders::filter_head(Exchange& exchange) const {
  const Decision* decision = Decisions::of(exchange);
  const Charge* tightest = decision ? decision->tightest(false) : nullptr;
  if (!tightest) return;
  const Figures figures{*tightest, exchange.arena};
  if (legacy_) {
    Headers& headers = exchange.response.headers;
    const bool has_burst = tightest->capacity() != tightest->claim.reading.quota;
    headers.set("X-RateLimit-Limit", has_burst ? exchange.arena.keep_integer(tightest->capacity()) : figures.quota);
    headers.set("X-RateLimit-Remaining", figures.remaining);
    if (!tightest->is_slot()) headers.set("X-RateLimit-Reset", figures.reset);
  }
  if (ietf_) add_ietf_fields(*decision, *tightest, figures, exchange);
}

void declare_variables(Registry& registry) {
  registry.variable("rate_limit_status", Variable::given_by(source::decision, status));
  registry.variable("rate_limit_zone",
                    of_tightest([](const Charge& charge, Arena&) -> Value { return charge.zone().name; }));
  registry.variable("rate_limit_limit", of_tightest([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(charge.capacity());
                    }));
  registry.variable("rate_limit_used", of_tightest([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(charge.claim.reading.used);
                    }));
  registry.variable("rate_limit_remaining", of_tightest([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(charge.remaining());
                    }));
  registry.variable("rate_limit_reset", of_tightest([](const Charge& charge, Arena& arena) {
                      return arena.keep_integer(seconds_to_reset(charge));
                    }));
}

}  // namespace sluice::features::rate_limit
