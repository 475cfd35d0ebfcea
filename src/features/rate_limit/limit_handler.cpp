#include "features/rate_limit/limit_handler.hpp"

#include "features/rate_limit/report.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Error rate_limited{429, "rate_limited", "Too Many Requests"};

// Absent if it is not a whole number. A request that gives no cost pays the usual one.
std::optional<std::int64_t> cost_of(const Zone& zone, Exchange& exchange) {
  const std::string_view text = zone.cost ? zone.cost->render(exchange) : "";
  const std::optional<std::int64_t> cost = text.empty() ? 1 : parse_integer(text);
  return cost && *cost >= 0 && *cost <= largest_amount ? cost : std::nullopt;
}

Verdict fail_for(Exchange& exchange, Error error, const Zone& zone) {
  return exchange.fail(error.saying(exchange.arena.join({"the rate limit \"", zone.name, "\" ", error.message})));
}

}  // namespace

Step LimitHandler::run(Exchange& exchange) const {
  const Decisions* earlier = exchange.find<Decisions>();
  // A refused request is here only for its error page.
  if (earlier && Decisions::of(exchange)->outcome() != Decision::Outcome::passed) return Verdict::next;

  static_assert(std::is_trivially_destructible_v<Charge>);
  auto* const charges =
      static_cast<Charge*>(exchange.arena.allocate(ledgers_.size() * sizeof(Charge), alignof(Charge)));
  std::size_t size = 0;
  for (const Ledger* ledger : ledgers_) {
    const Zone& zone = ledger->zone;
    if (earlier && earlier->include(zone)) continue;
    Subject subject{zone.render_key(exchange)};
    if (subject.text.empty() && zone.on_empty == Zone::OnEmpty::address) {
      subject = {zone.grouped(exchange.client.text, exchange.arena), true};
    }
    if (subject.text.empty()) {
      if (zone.on_empty == Zone::OnEmpty::skip || zone.shadow) continue;
      return fail_for(exchange, {403, "missing_key", "needs a key, and this request has none"}, zone);
    }
    const std::optional<std::int64_t> cost = cost_of(zone, exchange);
    if (!cost) {
      if (zone.shadow) continue;
      return fail_for(exchange, {400, "bad_cost", "needs a cost that is a whole number from 0 to 10^12"}, zone);
    }
    Charge& charge =
        *new (charges + size++) Charge{ledger, subject, {zone.policy, ledger->storage_key(subject, exchange), *cost}};
    charge.claim.shadow = zone.shadow;
    if (charge.is_slot() && ledger->shared) charge.claim.lease = exchange.arena.keep(Leases::new_name());
  }

  if (size == 0) return Verdict::next;
  Decision& decision = exchange.state<Decisions>().add();
  if (decision.decide_at_once({charges, size}, exchange)) return conclude(decision, exchange);
  return wait_for_redis(decision, exchange);
}

Task<Verdict> LimitHandler::wait_for_redis(Decision& decision, Exchange& exchange) const {
  co_await decision.ask_redis();
  co_return conclude(decision, exchange);
}

Verdict LimitHandler::conclude(const Decision& decision, Exchange& exchange) const {
  if (decision.outcome() == Decision::Outcome::passed) return Verdict::next;
  if (decision.outcome() == Decision::Outcome::unavailable) {
    exchange.response.headers.add("Retry-After", "1");
    return exchange.fail(errors::redis_unavailable);
  }
  exchange.response.headers.add("Retry-After",
                                exchange.arena.keep_integer(seconds_to_reset(*decision.tightest(false))));
  if (!refusal_) return exchange.fail(rate_limited);
  const Verdict verdict = refusal_->give(exchange);
  exchange.error = rate_limited;
  return verdict;
}

}  // namespace sluice::features::rate_limit
