#include "features/rate_limit/exported_limiter.hpp"

#include <forward_list>

#include "features/rate_limit/decision.hpp"
#include "features/rate_limit/settlement.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Outcome = LimitAnswer::Outcome;
using Problem = PreparedCharge::Problem;

struct SingleZoneDecision {
  Charge charge;
  Decision decision;
};

// Work that has no request cannot read the zone's variables, so it must give their values.
PreparedCharge prepare(const ZoneStorage& storage, const LimitRequest& request, Exchange& exchange) {
  const Zone& zone = storage.zone;
  if (!exchange.routing.route) {
    if (request.key ? request.key->empty() : !zone.key.constant()) return {Problem::missing_key};
    if (!request.cost && zone.cost && !zone.cost->constant()) return {Problem::bad_cost};
    if ((!request.rate && zone.policy_source.rate()) || zone.policy_source.burst()) return {Problem::bad_rate};
  }
  try {
    PreparedCharge prepared = prepare_charge(storage, request, exchange);
    if (prepared.problem == Problem::none) name_keys(prepared.charge, exchange);
    return prepared;
  } catch (const BadInput&) {
    return {Problem::missing_key};
  }
}

Outcome outcome_of(Problem problem) {
  if (problem == Problem::skipped) return Outcome::passed;
  return problem == Problem::missing_key ? Outcome::missing_key
         : problem == Problem::bad_cost  ? Outcome::bad_cost
                                         : Outcome::bad_rate;
}

bool is_slot(const ZoneStorage& storage) { return storage.zone.policy.algorithm == Algorithm::concurrency; }

}  // namespace

Task<LimitAnswer> ExportedLimiter::take(Exchange& exchange, LimitRequest request) const {
  if (is_slot(storage_) && !exchange.routing.route) co_return LimitAnswer{Outcome::needs_request};
  if (storage_.is_migrating(exchange)) co_await exchange.local(*storage_.migration).wait();
  const PreparedCharge prepared = prepare(storage_, request, exchange);
  if (prepared.problem != Problem::none) co_return LimitAnswer{outcome_of(prepared.problem)};

  SingleZoneDecision& single = exchange.state<std::forward_list<SingleZoneDecision>>().emplace_front();
  single.charge = prepared.charge;
  if (!single.decision.try_decide({&single.charge, 1}, exchange)) co_await single.decision.ask_redis();
  if (single.decision.delay() > Duration{0}) co_await sleep_for(exchange.worker->loop(), single.decision.delay());

  LimitAnswer answer{Outcome::passed};
  if (single.decision.outcome() == Decision::Outcome::rejected) answer.outcome = Outcome::rejected;
  if (single.decision.outcome() == Decision::Outcome::unavailable) answer.outcome = Outcome::unavailable;
  if (const Charge* read = single.decision.most_restrictive(true))
    answer.usage = {read->check.result.quota, read->remaining(), seconds_to_reset(*read)};
  co_return answer;
}

// This settles a reservation of nothing.
LimitAnswer ExportedLimiter::add(Exchange& exchange, LimitRequest request) const {
  if (is_slot(storage_)) return {Outcome::needs_request};
  PreparedCharge prepared = prepare(storage_, request, exchange);
  if (prepared.problem != Problem::none) return {outcome_of(prepared.problem)};
  Charge& charge = prepared.charge;
  if (storage_.redis_limits) charge.redis_limits = &exchange.local(*storage_.redis_limits);
  charge.check.result.taken = charge.redis_limits && charge.redis_limits->store.is_in_order(charge.check.key);
  if (charge.check.result.taken) charge.source = Charge::Source::redis;
  rate_limit::settle(charge, std::exchange(charge.check.cost, 0), exchange);
  return {Outcome::passed};
}

bool ExportedLimiter::settle(Exchange& exchange, std::int64_t cost) const {
  return is_cost(cost) && settle_open_charge(storage_.zone, cost, exchange);
}

}  // namespace sluice::features::rate_limit
