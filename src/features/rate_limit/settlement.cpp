#include "features/rate_limit/settlement.hpp"

#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "features/rate_limit/decision.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Source = Charge::Source;

struct OpenDecisions final : LogHandler {
  void run(Exchange& exchange) const override {
    for (const Decision* decision : decisions) {
      // A request that ends before Redis has answered has no result, and nothing to settle.
      if (decision->outcome() != Decision::Outcome::passed) continue;
      for (Charge& charge : decision->charges()) {
        if (charge.check.is_durable() && !charge.is_settled) settle(charge, real_cost(charge, exchange), exchange);
      }
    }
  }

  std::vector<const Decision*> decisions;
};

std::optional<std::int64_t> stated_cost(const Zone& zone, Exchange& exchange) {
  std::string_view text;
  try {
    text = zone.settle->render(exchange);
  } catch (const BadInput&) {
    return std::nullopt;
  }
  if (const std::optional<std::int64_t> cost = parse_integer(text); is_cost(cost)) return cost;
  thread_local LogThrottle complaints;
  if (!text.empty() && complaints.allows())
    exchange.log(Level::warn,
                 fmt::format(R"(the "settle=" of zone "{}" is not a whole number from 0 to 10^12)", zone.name));
  return std::nullopt;
}

// Brings the local count to the real cost. If it stands in for Redis, it then has that much to write back.
void settle_locally(Charge& charge, std::int64_t cost) {
  Check check = charge.check;
  check.detail = check.result.receipt;
  check.real_cost = cost;
  if (charge.source != Source::local) check.cost = 0;
  if (check.policy.reserves || charge.source != Source::local)
    charge.storage->local->apply(Action::settle, check, unix_time<Duration>());
  if (charge.redis_limits) charge.redis_limits->write_back.watch(charge.storage->local);
}

}  // namespace

void settle_at_end(const Decision& decision, Exchange& exchange) {
  OpenDecisions& open = exchange.state<OpenDecisions>();
  if (open.decisions.empty()) exchange.at_end(open);
  if (std::ranges::count(open.decisions, &decision) == 0) open.decisions.push_back(&decision);
}

std::int64_t real_cost(const Charge& charge, Exchange& exchange) {
  const std::int64_t reserved = charge.check.cost;
  // A timer has no request for the variables to describe.
  if (!charge.zone().settle || !exchange.routing.route) return reserved;
  const bool was_reached = exchange.backend.was_reached || exchange.backend.earlier_outcome;
  const std::optional<std::int64_t> stated = stated_cost(charge.zone(), exchange);
  if (!stated) return was_reached ? reserved : 0;
  // A client that leaves before the reply has begun must not thereby choose what its call costs.
  return was_reached && exchange.response.status == errors::client_left.status ? std::max(*stated, reserved) : *stated;
}

void settle(Charge& charge, std::int64_t cost, Exchange& exchange) {
  if (std::exchange(charge.is_settled, true)) return;
  const bool is_taken = charge.check.result.taken;
  if (charge.source == Source::redis && is_taken) {
    Check check = charge.check;
    check.detail = check.result.receipt;
    check.real_cost = cost;
    if (cost != check.cost) charge.redis_limits->store.apply_in_background(Action::settle, check);
    return;
  }
  if (charge.source == Source::local ? is_taken : charge.source == Source::none) settle_locally(charge, cost);
  if (charge.storage->history && cost > 0)
    exchange.local(*charge.storage->history).usage.add(charge.check.history, cost);
}

bool settle_open_charge(const Zone& zone, std::int64_t cost, Exchange& exchange) {
  const OpenDecisions* open = exchange.find<OpenDecisions>();
  for (std::size_t i = open ? open->decisions.size() : 0; i-- > 0;) {
    if (open->decisions[i]->outcome() != Decision::Outcome::passed) continue;
    for (Charge& charge : open->decisions[i]->charges()) {
      if (&charge.zone() != &zone || charge.is_settled || !charge.check.policy.reserves) continue;
      settle(charge, cost, exchange);
      return true;
    }
  }
  return false;
}

}  // namespace sluice::features::rate_limit
