#include "features/rate_limit/report.hpp"

#include <fmt/compile.h>

namespace sluice::features::rate_limit {
namespace {

using Text = fmt::basic_memory_buffer<char, 256>;

// The fields of the IETF draft "RateLimit header fields for HTTP".
void add_ietf_fields(const Decision& decision, Exchange& exchange) {
  Text policies;
  Text states;
  for (const Charge& charge : decision.charges()) {
    if (charge.source == Charge::Source::none || charge.claim.shadow) continue;
    const std::string_view comma = policies.size() == 0 ? "" : ", ";
    const std::string& name = charge.zone().name;
    fmt::format_to(fmt::appender{policies}, FMT_COMPILE("{}\"{}\";q={}"), comma, name, charge.claim.reading.quota);
    fmt::format_to(fmt::appender{states}, FMT_COMPILE("{}\"{}\";r={}"), comma, name, charge.remaining());
    if (charge.is_slot()) {
      policies.append(std::string_view{";qu=\"concurrent-requests\""});
    } else {
      fmt::format_to(fmt::appender{policies}, FMT_COMPILE(";w={}"), whole_seconds(charge.claim.policy.window));
      fmt::format_to(fmt::appender{states}, FMT_COMPILE(";t={}"), seconds_to_reset(charge));
    }
  }
  exchange.response.headers.add("RateLimit-Policy", exchange.arena.keep({policies.data(), policies.size()}));
  exchange.response.headers.add("RateLimit", exchange.arena.keep({states.data(), states.size()}));
}

template <class Read>
Variable of_tightest(Read read) {
  return {[read](Exchange& exchange) -> Value {
    const Decision* decision = Decisions::of(exchange);
    const Charge* charge = decision ? decision->tightest(true) : nullptr;
    return charge ? Value{read(*charge, exchange.arena)} : std::nullopt;
  }};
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

void LimitHeaders::run(Exchange& exchange) const {
  const Decision* decision = Decisions::of(exchange);
  const Charge* tightest = decision ? decision->tightest(false) : nullptr;
  if (!tightest) return;
  if (legacy_) {
    Headers& headers = exchange.response.headers;
    headers.set("X-RateLimit-Limit", exchange.arena.keep_integer(tightest->capacity()));
    headers.set("X-RateLimit-Remaining", exchange.arena.keep_integer(tightest->remaining()));
    if (!tightest->is_slot())
      headers.set("X-RateLimit-Reset", exchange.arena.keep_integer(seconds_to_reset(*tightest)));
  }
  if (ietf_) add_ietf_fields(*decision, exchange);
}

void declare_variables(Registry& registry) {
  registry.variable("rate_limit_status", {status});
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
