#include "features/rate_limit/limit_handler.hpp"

#include <memory>

#include "features/rate_limit/report.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Error rate_limited{429, "rate_limited", "Too Many Requests"};

bool is_cost(std::optional<std::int64_t> cost) { return cost && *cost >= 0 && *cost <= largest_amount; }

// Absent if it is not a whole number. A request that gives no cost pays the usual one.
std::optional<std::int64_t> cost_of(const Zone& zone, Exchange& exchange) {
  const std::string_view text = zone.cost ? zone.cost->render(exchange) : "";
  const std::optional<std::int64_t> cost = text.empty() ? 1 : parse_integer(text);
  return is_cost(cost) ? cost : std::nullopt;
}

Subject subject_for(std::string_view key, const Zone& zone, Exchange& exchange) {
  if (!key.empty() || zone.on_empty != Zone::OnEmpty::address) return {key};
  return {zone.grouped(exchange.client.text, exchange.arena), true};
}

Charge charge_for(const Ledger& ledger, const Subject& subject, std::int64_t cost, Exchange& exchange) {
  Charge charge{&ledger, subject, {ledger.zone.policy, ledger.storage_key(subject, exchange), cost}};
  charge.claim.shadow = ledger.zone.shadow;
  if (charge.is_slot() && ledger.shared) charge.claim.lease = exchange.arena.keep(Leases::new_name());
  return charge;
}

// A zone in shadow refuses nothing, not even a request that gives two keys.
std::optional<std::pair<std::string_view, std::optional<std::int64_t>>> key_and_cost(const Zone& zone,
                                                                                     Exchange& exchange) {
  try {
    return std::pair{zone.render_key(exchange), cost_of(zone, exchange)};
  } catch (const BadInput&) {
    if (!zone.shadow) throw;
    return std::nullopt;
  }
}

bool is_migrating(const Ledger& ledger, const Exchange& exchange) {
  return ledger.migration && exchange.local(*ledger.migration).holds_requests();
}

struct LoneDecision {
  Charge charge;
  Decision decision;
};

Verdict fail_for(Exchange& exchange, Error error, const Zone& zone) {
  return exchange.fail(error.saying(exchange.arena.join({"the rate limit \"", zone.name, "\" ", error.message})));
}

}  // namespace

Step LimitHandler::run(Exchange& exchange) const {
  for (const Ledger* ledger : ledgers_) {
    if (is_migrating(*ledger, exchange)) return decide_after_migrations(exchange);
  }
  return decide(exchange);
}

Task<Verdict> LimitHandler::decide_after_migrations(Exchange& exchange) const {
  for (const Ledger* ledger : ledgers_) {
    if (ledger->migration) co_await exchange.local(*ledger->migration).wait();
  }
  Step step = decide(exchange);
  const Verdict verdict = co_await step;
  co_return verdict;
}

Step LimitHandler::decide(Exchange& exchange) const {
  Decisions* const earlier = exchange.find<Decisions>();
  // A refused request is here only for its error page.
  if (earlier && Decisions::of(exchange)->outcome() != Decision::Outcome::passed) return Verdict::next;

  static_assert(std::is_trivially_destructible_v<Charge>);
  const std::span<const Charge> paid =
      earlier ? earlier->charges_of(exchange.routing.route) : std::span<const Charge>{};
  auto* const charges =
      static_cast<Charge*>(exchange.arena.allocate((paid.size() + ledgers_.size()) * sizeof(Charge), alignof(Charge)));
  std::ranges::uninitialized_copy(paid, std::span{charges, paid.size()});
  std::size_t size = paid.size();
  for (const Ledger* ledger : ledgers_) {
    const Zone& zone = ledger->zone;
    Charge* const before = earlier ? earlier->find(zone) : nullptr;
    if ((before && !before->subject.is_address) || (script_follows_ && zone.awaits_script(exchange))) continue;
    const auto given = key_and_cost(zone, exchange);
    if (!given) continue;
    const auto& [key, cost] = *given;
    // An earlier location had no authentication, and charged the address in the key's place.
    if (before && key.empty()) continue;
    if (before) Decision::take_back(*before);
    const Subject subject = subject_for(key, zone, exchange);
    if (subject.text.empty()) {
      if (zone.on_empty == Zone::OnEmpty::skip || zone.shadow) continue;
      return fail_for(exchange, {403, "missing_key", "needs a key, and this request has none"}, zone);
    }
    if (!cost) {
      if (zone.shadow) continue;
      return fail_for(exchange, {400, "bad_cost", "needs a cost that is a whole number from 0 to 10^12"}, zone);
    }
    new (charges + size++) Charge{charge_for(*ledger, subject, *cost, exchange)};
  }

  if (size == paid.size()) return Verdict::next;
  Decision& decision = exchange.state<Decisions>().for_route(exchange.routing.route);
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

Task<LimitAnswer> ZoneLimiter::take(Exchange& exchange, std::optional<std::string_view> key,
                                    std::optional<std::int64_t> cost) const {
  using Outcome = LimitAnswer::Outcome;
  const Zone& zone = ledger_.zone;
  if (is_migrating(ledger_, exchange)) co_await exchange.local(*ledger_.migration).wait();
  try {
    key = key ? zone.grouped(*key, exchange.arena) : zone.render_key(exchange);
    if (!cost) cost = cost_of(zone, exchange);
  } catch (const BadInput&) {
    co_return LimitAnswer{zone.shadow ? Outcome::passed : Outcome::missing_key};
  }
  const Subject subject = subject_for(*key, zone, exchange);
  if (subject.text.empty()) {
    co_return LimitAnswer{zone.on_empty == Zone::OnEmpty::skip || zone.shadow ? Outcome::passed : Outcome::missing_key};
  }
  if (!is_cost(cost)) co_return LimitAnswer{zone.shadow ? Outcome::passed : Outcome::bad_cost};

  LoneDecision& lone = exchange.state<std::forward_list<LoneDecision>>().emplace_front();
  lone.charge = charge_for(ledger_, subject, *cost, exchange);
  if (!lone.decision.decide_at_once({&lone.charge, 1}, exchange)) co_await lone.decision.ask_redis();
  LimitAnswer answer{Outcome::passed};
  if (lone.decision.outcome() == Decision::Outcome::rejected) answer.outcome = Outcome::rejected;
  if (lone.decision.outcome() == Decision::Outcome::unavailable) answer.outcome = Outcome::unavailable;
  if (const Charge* read = lone.decision.tightest(true)) {
    answer.usage = {read->claim.reading.quota, read->remaining(), seconds_to_reset(*read)};
  }
  co_return answer;
}

}  // namespace sluice::features::rate_limit
