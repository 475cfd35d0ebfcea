#include "features/rate_limit/decision.hpp"

#include <array>
#include <tuple>

#include "features/rate_limit/settlement.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::rate_limit {
namespace {

using Source = Charge::Source;

// A refusal may be caused by a take that is about to be refunded, so such refusals are cached only briefly.
constexpr Duration refusal_lifetime_with_refunds{500};

bool needs_redis(const Charge& charge) {
  return charge.redis_limits && charge.source == Source::none && !charge.redis_failed;
}

int shard_of(const Charge& charge) {
  return charge.redis_limits->sharded ? charge.redis_limits->store.redis().shard_of(charge.check.key) : 0;
}

}  // namespace

Decision::~Decision() {
  for (Charge& charge : charges_) {
    if (!charge.is_slot()) continue;
    if (charge.redis_limits) charge.redis_limits->leases.release(charge.check);
    refund_locally(charge);
  }
}

bool Decision::refused() const {
  return std::ranges::any_of(charges_, [](const Charge& charge) { return charge.check.refuses(); });
}

bool Decision::try_decide(std::span<Charge> charges, Exchange& exchange) {
  undecided_ = charges.subspan(charges_.size());
  charges_ = charges;
  for (Charge& charge : undecided_) {
    if (charge.check.is_durable()) settle_at_end(*this, exchange);
    if (!charge.storage->redis_limits) continue;
    charge.redis_limits = &exchange.local(*charge.storage->redis_limits);
    if (charge.redis_limits->refusals.lookup(charge.check)) charge.source = Source::cache;
  }
  if (!refused()) take_locally(false);
  if (refused()) {
    outcome_ = Outcome::rejected;
    const bool owes_refunds = undecided_.size() < charges_.size();
    if (owes_refunds) return false;
  } else if (std::ranges::any_of(undecided_, needs_redis)) {
    return false;
  }
  count();
  return true;
}

void Decision::take_locally(bool for_failed_redis) {
  std::array<LocalCheck, most_zones_per_request> checks;
  std::size_t size = 0;
  for (Charge& charge : undecided_) {
    const bool uses_fallback =
        charge.redis_failed && charge.source == Source::none && charge.zone().on_error == Zone::OnError::local;
    if (for_failed_redis ? !uses_fallback : charge.storage->redis_limits.has_value()) continue;
    if (uses_fallback) {
      charge.check.whole_policy = &whole_policies_.emplace_front(charge.check.policy);
      charge.check.policy =
          charge.check.policy.share(charge.redis_limits->process->gateway_counter.gateways(), charge.check.cost);
      if (!charge.is_slot()) charge.redis_limits->write_back.watch(charge.storage->local);
    }
    charge.source = Source::local;
    checks[size++] = {charge.storage->local.get(), &charge.check};
  }
  if (size > 0) LocalStore::take({checks.data(), size}, unix_time<Duration>());
}

Task<> Decision::ask_redis() {
  std::array<Task<>, most_zones_per_request> calls;
  std::size_t size = 0;
  for (const Charge& charge : undecided_) {
    if (outcome_ == Outcome::passed && needs_redis(charge)) calls[size++] = ask_shard_of(charge);
  }
  if (size > 0) outcome_ = Outcome::pending;
  for (std::size_t i = 0; i < size; ++i) co_await calls[i];

  const bool denied = std::ranges::any_of(undecided_, [](const Charge& charge) {
    return charge.redis_failed && !charge.check.shadow && charge.zone().on_error == Zone::OnError::deny;
  });
  if (!denied && !refused()) take_locally(true);
  outcome_ = refused() ? Outcome::rejected : denied ? Outcome::unavailable : Outcome::passed;
  if (outcome_ != Outcome::passed) co_await refund_all();
  for (const Charge& charge : undecided_) {
    const bool holds = outcome_ == Outcome::passed && (charge.check.result.taken || charge.source == Source::none);
    if (holds && charge.is_slot() && charge.redis_limits) charge.redis_limits->leases.hold(charge.check);
  }
  count();
}

Task<> Decision::ask_shard_of(const Charge& first) {
  RedisZones& limits = *first.redis_limits;
  const int shard = shard_of(first);
  const RefusalCache::Ticket ticket = limits.refusals.ticket(Clock::now());
  std::array<Charge*, most_zones_per_request> asked;
  std::array<Check*, most_zones_per_request> checks;
  std::size_t size = 0;
  for (Charge& charge : undecided_) {
    if (!needs_redis(charge) || charge.redis_limits != &limits || shard_of(charge) != shard) continue;
    charge.source = Source::redis;
    asked[size] = &charge;
    checks[size++] = &charge.check;
  }
  const Checks together{checks.data(), size};
  const RedisStore::Result result = co_await limits.store.apply(Action::take, together);
  for (Charge* charge : std::span{asked.data(), size}) {
    if (result != RedisStore::Result::done) {
      charge->source = limits.refusals.lookup_in_outage(charge->check) ? Source::cache : Source::none;
      charge->redis_failed = true;
      continue;
    }
    const bool may_be_refunded =
        charge->storage->decided_in_steps || (limits.sharded && charge->storage->decided_with_others);
    // A settlement may make room at any moment, but does not lift a ban.
    const Policy& policy = charge->check.policy;
    const Duration lifetime = may_be_refunded || policy.reserves ? refusal_lifetime_with_refunds : forever;
    limits.refusals.store(ticket, charge->check, policy.reserves && policy.ban_ms == 0 ? Duration{0} : lifetime);
  }
}

void Decision::refund_locally(Charge& charge) {
  if (charge.source != Source::local || !charge.check.result.taken) return;
  charge.check.detail = charge.check.result.receipt;
  if (charge.check.cost > 0) charge.storage->local->apply(Action::refund, charge.check, unix_time<Duration>());
}

void Decision::refund_in_background(Charge& charge) {
  // A concurrency slot is released when the request ends, not here.
  if (charge.is_slot()) return;
  refund_locally(charge);
  if (charge.source == Source::redis && charge.check.result.taken && charge.check.cost > 0) {
    charge.check.detail = charge.check.result.receipt;
    charge.redis_limits->store.apply_in_background(Action::refund, charge.check);
  }
  charge.source = Source::none;
  charge.is_settled = true;
}

// Waits for Redis to confirm the refunds, so that the client's next request sees them.
Task<> Decision::refund_all() {
  std::vector<Task<RedisStore::Result>> calls;
  for (Charge& charge : charges_) {
    refund_locally(charge);
    if (charge.source != Source::redis || !charge.check.result.taken || charge.check.cost == 0) continue;
    charge.check.detail = charge.check.result.receipt;
    calls.push_back(charge.redis_limits->store.apply(Action::refund, charge.check));
  }
  for (Task<RedisStore::Result>& call : calls) co_await call;
}

Duration Decision::delay() const {
  Duration longest{0};
  for (const Charge& charge : undecided_) {
    if (outcome_ == Outcome::passed && !charge.check.shadow)
      longest = std::max(longest, Duration{charge.check.result.delay_ms});
  }
  return longest;
}

void Decision::count() const {
  if (outcome_ != Outcome::passed && refusals_ == Refusals::unreported) return;
  if (outcome_ == Outcome::rejected) charges_.front().zone().totals->refused_requests->add();
  for (const Charge& charge : undecided_) {
    ZoneTotals& totals = *charge.zone().totals;
    if (charge.redis_failed) totals.without_redis->add();
    if (charge.check.result.retry_after_ms > 0) {
      (charge.check.shadow ? totals.shadow_rejected : totals.rejected)->add();
      totals.record_refusal(charge.client_key, charge.check.key);
    } else if (outcome_ == Outcome::passed) {
      totals.passed->add();
    }
  }
}

const Charge* Decision::most_restrictive(bool with_shadows) const {
  const auto restrictiveness = [](const Charge& charge) {
    const CheckResult& result = charge.check.result;
    return std::tuple{charge.check.refuses(), result.retry_after_ms, !charge.check.shadow, -charge.remaining(),
                      result.reset_ms};
  };
  const Charge* found = nullptr;
  for (const Charge& charge : charges_) {
    if (charge.source == Source::none || (charge.check.shadow && !with_shadows)) continue;
    if (!found || restrictiveness(charge) > restrictiveness(*found)) found = &charge;
  }
  return found;
}

const Decision* Decisions::of(const Exchange& exchange) {
  const Decisions* all = exchange.find<Decisions>();
  if (!all) return nullptr;
  return all->later_.empty() ? &all->first_ : &all->later_.front();
}

Decision& Decisions::for_route(const Route* route) {
  const Route* before = std::exchange(latest_route_, route);
  if (before && before != route) later_.emplace_front();
  return later_.empty() ? first_ : later_.front();
}

std::span<const Charge> Decisions::charges_of(const Route* route) const {
  if (route != latest_route_) return {};
  return (later_.empty() ? first_ : later_.front()).charges();
}

Charge* Decisions::find(const Zone& zone) {
  const auto find_in = [&zone](const Decision& decision) -> Charge* {
    const auto found =
        std::ranges::find(decision.charges(), &zone, [](const Charge& charge) { return &charge.zone(); });
    return found == decision.charges().end() ? nullptr : &*found;
  };
  for (const Decision& decision : later_) {
    if (Charge* found = find_in(decision)) return found;
  }
  return find_in(first_);
}

Task<Verdict> wait_for_turn(Duration delay, Exchange& exchange) {
  exchange.stream().cancel_if_client_leaves(true);
  co_await sleep_for(exchange.worker->loop(), delay);
  exchange.stream().cancel_if_client_leaves(false);
  co_return Verdict::next;
}

}  // namespace sluice::features::rate_limit
