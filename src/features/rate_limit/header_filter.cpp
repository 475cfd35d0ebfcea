#include "features/rate_limit/header_filter.hpp"

namespace sluice::features::rate_limit {
namespace {

// One zone's numbers as text, so that each is formatted only once.
struct FormattedUsage {
  FormattedUsage(const Charge& charge, Arena& arena)
      : quota(arena.keep_integer(charge.check.result.quota)),
        remaining(arena.keep_integer(charge.remaining())),
        reset(arena.keep_integer(seconds_to_reset(charge))) {}

  std::string_view quota;
  std::string_view remaining;
  std::string_view reset;
};

// Adds the headers of the IETF draft "RateLimit header fields for HTTP".
void add_ietf_fields(const Decision& decision, const Charge& most_restrictive, const FormattedUsage& known_usage,
                     Exchange& exchange) {
  Arena& arena = exchange.arena;
  std::string_view policies;
  std::string_view states;
  for (const Charge& charge : decision.charges()) {
    if (charge.source == Charge::Source::none || charge.check.shadow || charge.is_boundless()) continue;
    const FormattedUsage usage = &charge == &most_restrictive ? known_usage : FormattedUsage{charge, arena};
    const std::string_view opening = policies.empty() ? "\"" : ", \"";
    const std::string_view name = charge.zone().name;
    if (charge.is_slot()) {
      policies = arena.join({policies, opening, name, "\";q=", usage.quota, ";qu=\"concurrent-requests\""});
      states = arena.join({states, opening, name, "\";r=", usage.remaining});
    } else {
      const std::string_view window = arena.keep_integer(whole_seconds(charge.check.policy.window_ms));
      policies = arena.join({policies, opening, name, "\";q=", usage.quota, ";w=", window});
      states = arena.join({states, opening, name, "\";r=", usage.remaining, ";t=", usage.reset});
    }
  }
  exchange.response.headers.add("RateLimit-Policy", policies);
  exchange.response.headers.add("RateLimit", states);
}

}  // namespace

void LimitHeaderFilter::filter_head(Exchange& exchange) const {
  const Decision* decision = Decisions::of(exchange);
  const Charge* most_restrictive = decision ? decision->most_restrictive(false) : nullptr;
  if (!most_restrictive || most_restrictive->is_boundless()) return;
  const FormattedUsage usage{*most_restrictive, exchange.arena};
  if (legacy_) {
    Headers& headers = exchange.response.headers;
    const bool has_burst = most_restrictive->capacity() != most_restrictive->check.result.quota;
    headers.set("X-RateLimit-Limit",
                has_burst ? exchange.arena.keep_integer(most_restrictive->capacity()) : usage.quota);
    headers.set("X-RateLimit-Remaining", usage.remaining);
    if (!most_restrictive->is_slot()) headers.set("X-RateLimit-Reset", usage.reset);
  }
  if (ietf_) add_ietf_fields(*decision, *most_restrictive, usage, exchange);
}

}  // namespace sluice::features::rate_limit
