#include "features/rate_limit/limit_handler.hpp"

#include <memory>

#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Error rate_limited{429, "rate_limited", "Too Many Requests"};

// Returns nothing if a shadow zone meets bad input, such as two values for its key, because shadow zones never refuse.
std::optional<std::pair<std::string_view, std::optional<std::int64_t>>> key_and_cost(const Zone& zone,
                                                                                     Exchange& exchange) {
  try {
    return std::pair{zone.render_key(exchange), cost_of(zone, exchange)};
  } catch (const BadInput&) {
    if (!zone.shadow) throw;
    return std::nullopt;
  }
}

Verdict fail_for(Exchange& exchange, Error error, const Zone& zone) {
  return exchange.fail(error.saying(exchange.arena.join({"the rate limit \"", zone.name, "\" ", error.message})));
}

}  // namespace

Step LimitHandler::run(Exchange& exchange) const {
  for (const ZoneStorage* storage : storages_) {
    if (storage->is_migrating(exchange)) return decide_after_migrations(exchange);
  }
  return decide(exchange);
}

Task<Verdict> LimitHandler::decide_after_migrations(Exchange& exchange) const {
  for (const ZoneStorage* storage : storages_) {
    if (storage->migration) co_await exchange.local(*storage->migration).wait();
  }
  Step step = decide(exchange);
  const Verdict verdict = co_await step;
  co_return verdict;
}

Step LimitHandler::decide(Exchange& exchange) const {
  Decisions* const earlier = exchange.find<Decisions>();
  // A request that was already refused comes here only on the way to its error page.
  if (earlier && Decisions::of(exchange)->outcome() != Decision::Outcome::passed) return Verdict::next;

  static_assert(std::is_trivially_destructible_v<Charge>);
  const std::span<const Charge> charged =
      earlier ? earlier->charges_of(exchange.routing.route) : std::span<const Charge>{};
  auto* const charges = static_cast<Charge*>(
      exchange.arena.allocate((charged.size() + storages_.size()) * sizeof(Charge), alignof(Charge)));
  std::ranges::uninitialized_copy(charged, std::span{charges, charged.size()});
  std::size_t size = charged.size();
  for (const ZoneStorage* storage : storages_) {
    const Zone& zone = storage->zone;
    Charge* const before = earlier ? earlier->find(zone) : nullptr;
    if ((before && !before->client_key.is_address) || (script_follows_ && zone.awaits_script(exchange))) continue;
    const auto given = key_and_cost(zone, exchange);
    if (!given) continue;
    const auto& [key, cost] = *given;
    // An earlier location had no authentication, so it charged the address instead of the key.
    if (before && key.empty()) continue;
    if (before) Decision::refund_in_background(*before);
    const ClientKey client_key = client_key_for(key, zone, exchange);
    if (client_key.text.empty()) {
      if (zone.on_empty == Zone::OnEmpty::skip || zone.shadow) continue;
      return fail_for(exchange, {403, "missing_key", "needs a key, and this request has none"}, zone);
    }
    if (!cost) {
      if (zone.shadow) continue;
      return fail_for(exchange, {400, "bad_cost", "needs a cost that is a whole number from 0 to 10^12"}, zone);
    }
    new (charges + size++) Charge{charge_for(*storage, client_key, *cost, exchange)};
  }

  if (size == charged.size()) return Verdict::next;
  Decision& decision = exchange.state<Decisions>().for_route(exchange.routing.route);
  if (decision.try_decide({charges, size}, exchange)) return conclude(decision, exchange);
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
                                exchange.arena.keep_integer(seconds_to_reset(*decision.most_restrictive(false))));
  if (!refusal_) return exchange.fail(rate_limited);
  const Verdict verdict = refusal_->give(exchange);
  exchange.error = rate_limited;
  return verdict;
}

}  // namespace sluice::features::rate_limit
