#include "features/rate_limit/exported_limiter.hpp"

#include <forward_list>

#include "features/rate_limit/decision.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

struct SingleZoneDecision {
  Charge charge;
  Decision decision;
};

}  // namespace

Task<LimitAnswer> ExportedLimiter::take(Exchange& exchange, std::optional<std::string_view> key,
                                        std::optional<std::int64_t> cost) const {
  using Outcome = LimitAnswer::Outcome;
  const Zone& zone = storage_.zone;
  if (storage_.is_migrating(exchange)) co_await exchange.local(*storage_.migration).wait();
  try {
    key = key ? zone.group_address(*key, exchange.arena) : zone.render_key(exchange);
    if (!cost) cost = cost_of(zone, exchange);
  } catch (const BadInput&) {
    co_return LimitAnswer{zone.shadow ? Outcome::passed : Outcome::missing_key};
  }
  const ClientKey client_key = client_key_for(*key, zone, exchange);
  if (client_key.text.empty()) {
    co_return LimitAnswer{zone.on_empty == Zone::OnEmpty::skip || zone.shadow ? Outcome::passed : Outcome::missing_key};
  }
  if (!is_cost(cost)) co_return LimitAnswer{zone.shadow ? Outcome::passed : Outcome::bad_cost};

  SingleZoneDecision& single = exchange.state<std::forward_list<SingleZoneDecision>>().emplace_front();
  single.charge = charge_for(storage_, client_key, *cost, exchange);
  if (!single.decision.try_decide({&single.charge, 1}, exchange)) co_await single.decision.ask_redis();
  LimitAnswer answer{Outcome::passed};
  if (single.decision.outcome() == Decision::Outcome::rejected) answer.outcome = Outcome::rejected;
  if (single.decision.outcome() == Decision::Outcome::unavailable) answer.outcome = Outcome::unavailable;
  if (const Charge* read = single.decision.most_restrictive(true)) {
    answer.usage = {read->check.result.quota, read->remaining(), seconds_to_reset(*read)};
  }
  co_return answer;
}

}  // namespace sluice::features::rate_limit
