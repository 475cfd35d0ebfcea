#include "features/rate_limit/charge.hpp"

#include <algorithm>

#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Problem = PreparedCharge::Problem;

// An empty cost counts as 1. A guess is cut down to a tenth of the budget, so that it alone cannot refuse every
// request.
std::optional<std::int64_t> cost_of(const Zone& zone, const Policy& policy, Exchange& exchange) {
  const std::string_view text = zone.cost ? zone.cost->render(exchange) : "";
  const std::optional<std::int64_t> cost = text.empty() ? 1 : parse_integer(text);
  const CostEstimate* estimate = policy.reserves ? exchange.find<CostEstimate>() : nullptr;
  if (!estimate || estimate->total != cost || estimate->guessed == 0) return cost;
  return std::min(*cost - estimate->guessed + std::min(estimate->guessed, policy.burst / 10), policy.burst);
}

PreparedCharge prepare_or_throw(const ZoneStorage& storage, const LimitRequest& given, Exchange& exchange) {
  const Zone& zone = storage.zone;
  ClientKey client_key{given.key ? zone.group_address(*given.key, exchange.arena) : zone.render_key(exchange)};
  if (client_key.text.empty() && zone.on_empty == Zone::OnEmpty::address)
    client_key = {zone.group_address(exchange.client.text, exchange.arena), true};
  if (client_key.text.empty()) return {zone.on_empty == Zone::OnEmpty::skip ? Problem::skipped : Problem::missing_key};

  const std::optional<Policy> policy =
      zone.policy.is_variable ? zone.policy_source.for_request(exchange, given.rate) : zone.policy;
  if (!policy) return {Problem::bad_rate};
  const std::optional<std::int64_t> cost = given.cost ? given.cost : cost_of(zone, *policy, exchange);
  if (!is_cost(cost)) return {Problem::bad_cost};
  return {Problem::none, {&storage, client_key, {.policy = *policy, .cost = *cost, .shadow = zone.shadow}}};
}

}  // namespace

PreparedCharge prepare_charge(const ZoneStorage& storage, const LimitRequest& given, Exchange& exchange) {
  if (!storage.zone.shadow) return prepare_or_throw(storage, given, exchange);
  try {
    PreparedCharge prepared = prepare_or_throw(storage, given, exchange);
    if (prepared.problem != Problem::none) prepared.problem = Problem::skipped;
    return prepared;
  } catch (const BadInput&) {
    return {Problem::skipped};
  }
}

void name_keys(Charge& charge, Exchange& exchange) {
  const ZoneStorage& storage = *charge.storage;
  Check& check = charge.check;
  check.key = storage.storage_key(charge.client_key, exchange);
  if (charge.is_slot() && storage.redis_limits) check.lease = exchange.arena.keep(SlotLeases::new_name());
  if (!storage.history) return;

  // Usage belongs to the day on which its request began, however late it is settled.
  thread_local std::pair<std::int32_t, std::string> latest_date;
  if (const std::int32_t day = check.policy.calendar.day_at(unix_time<Duration>()); day != latest_date.first)
    latest_date = {day, date_text(day)};
  const std::string_view date = latest_date.second;
  check.history = {storage.history_key(charge.client_key, date.substr(0, 7), exchange),
                   exchange.arena.keep(date.substr(8)), storage.zone.history.count() + day_ms};
}

}  // namespace sluice::features::rate_limit
