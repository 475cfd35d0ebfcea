#include "features/rate_limit/limit_handler.hpp"

#include <array>
#include <memory>

#include "features/rate_limit/redis_wait.hpp"
#include "features/rate_limit/simulation.hpp"
#include "features/rate_limit/slot_queue.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Error rate_limited{429, "rate_limited", "Too Many Requests"};

using Problem = PreparedCharge::Problem;

Verdict fail_for(Problem problem, const Zone& zone, Exchange& exchange) {
  Error error{400, "bad_cost", "needs a cost that is a whole number from 0 to 10^12"};
  if (problem == Problem::missing_key) error = {403, "missing_key", "needs a key, and this request has none"};
  if (problem == Problem::bad_rate) error = {500, "bad_rate", "has no valid rate for this request", Fault::gateway};
  error.message = exchange.arena.join({"the rate limit \"", zone.name, "\" ", error.message});
  if (problem == Problem::bad_rate) exchange.log(Level::error, error.message);
  return exchange.fail(error);
}

}  // namespace

Step LimitHandler::run(Exchange& exchange) const {
  for (const ZoneStorage* storage : storages_) {
    if (storage->slot_queue || storage->is_migrating(exchange)) return decide_after_waiting(exchange);
  }
  return decide(exchange);
}

Step LimitHandler::predict(Exchange& exchange) const {
  Simulation* simulation = Simulation::of(exchange);
  if (!simulation) return Verdict::next;
  std::array<Simulation::Limit, most_zones_per_request> limits{};
  for (std::size_t i = 0; i < storages_.size(); ++i) limits[i].storage = storages_[i];
  return simulation->decide({limits.data(), storages_.size()}, exchange);
}

Task<Verdict> LimitHandler::decide_after_waiting(Exchange& exchange) const {
  for (const ZoneStorage* storage : storages_) {
    if (storage->migration) co_await exchange.local(*storage->migration).wait();
    const Decision* earlier = Decisions::of(exchange);
    const bool is_decided =
        earlier && (earlier->outcome() != Decision::Outcome::passed || exchange.find<Decisions>()->find(storage->zone));
    const bool is_due = !is_decided && !(script_follows_ && storage->zone.awaits_script(exchange));
    if (storage->slot_queue && is_due && !holds_awaited_slot(*storage, exchange))
      co_await wait_for_slot(*storage, exchange);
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
    if (storage->slot_queue && holds_awaited_slot(*storage, exchange)) continue;
    const PreparedCharge prepared = prepare_charge(*storage, {}, exchange);
    if (prepared.problem == Problem::skipped) continue;
    if (prepared.problem != Problem::none) return fail_for(prepared.problem, zone, exchange);
    // An earlier location had no authentication, so it charged the address instead of the key.
    if (before && prepared.charge.client_key.is_address) continue;
    if (before) Decision::refund_in_background(*before);
    name_keys(*new (charges + size++) Charge{prepared.charge}, exchange);
  }

  if (size == charged.size()) return Verdict::next;
  Decision& decision = exchange.state<Decisions>().for_route(exchange.routing.route);
  if (decision.try_decide({charges, size}, exchange)) return conclude(decision, exchange);
  return wait_for_redis(decision, exchange, [this, &decision, &exchange] { return conclude(decision, exchange); });
}

Step LimitHandler::conclude(const Decision& decision, Exchange& exchange) const {
  if (const Duration delay = decision.delay(); delay > Duration{0}) return wait_for_turn(delay, exchange);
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
