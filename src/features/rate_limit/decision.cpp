#include "features/rate_limit/decision.hpp"

#include <array>
#include <tuple>

#include "sluice/base/unix_time.hpp"

namespace sluice::features::rate_limit {
namespace {

using Source = Charge::Source;

// A refusal may rest on a take that is about to be refunded.
constexpr Duration memory_when_refunds_happen{500};

bool needs_redis(const Charge& charge) {
  return charge.shared && charge.source == Source::none && !charge.redis_failed;
}

int shard_of(const Charge& charge) {
  return charge.shared->sharded ? charge.shared->store.redis().shard_of(charge.claim.key) : 0;
}

}  // namespace

Decision::~Decision() {
  for (Charge& charge : charges_) {
    if (!charge.is_slot()) continue;
    if (charge.shared) charge.shared->leases.release(charge.claim);
    refund_locally(charge);
  }
}

bool Decision::refused() const {
  return std::ranges::any_of(charges_, [](const Charge& charge) { return charge.claim.refuses(); });
}

bool Decision::decide_at_once(std::span<Charge> charges, Exchange& exchange) {
  undecided_ = charges.subspan(charges_.size());
  charges_ = charges;
  for (Charge& charge : undecided_) {
    if (!charge.ledger->shared) continue;
    charge.shared = &exchange.local(*charge.ledger->shared);
    if (charge.shared->refusals.recall(charge.claim)) charge.source = Source::memory;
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
  std::array<LocalClaim, most_zones_per_request> claims;
  std::size_t size = 0;
  for (Charge& charge : undecided_) {
    const bool stands_in =
        charge.redis_failed && charge.source == Source::none && charge.zone().on_error == Zone::OnError::local;
    if (for_failed_redis ? !stands_in : charge.ledger->shared.has_value()) continue;
    if (stands_in) {
      charge.claim.policy = charge.zone().policy.share(charge.shared->common->fleet.gateways(), charge.claim.cost);
      if (!charge.is_slot())
        charge.shared->write_back.watch(charge.ledger->local, {charge.zone().policy, charge.claim.policy});
    }
    charge.source = Source::local;
    claims[size++] = {charge.ledger->local.get(), &charge.claim};
  }
  if (size > 0) LocalStore::take({claims.data(), size}, unix_time<Duration>());
}

Task<> Decision::ask_redis() {
  std::array<Task<>, most_zones_per_request> calls;
  std::size_t size = 0;
  for (const Charge& charge : undecided_) {
    if (outcome_ == Outcome::passed && needs_redis(charge)) calls[size++] = ask_shard_of(charge);
  }
  for (std::size_t i = 0; i < size; ++i) co_await calls[i];

  const bool denied = std::ranges::any_of(undecided_, [](const Charge& charge) {
    return charge.redis_failed && !charge.claim.shadow && charge.zone().on_error == Zone::OnError::deny;
  });
  if (!denied && !refused()) take_locally(true);
  outcome_ = refused() ? Outcome::rejected : denied ? Outcome::unavailable : Outcome::passed;
  if (outcome_ != Outcome::passed) co_await refund_all();
  for (const Charge& charge : undecided_) {
    const bool holds = outcome_ == Outcome::passed && (charge.claim.reading.taken || charge.source == Source::none);
    if (holds && charge.is_slot() && charge.shared) charge.shared->leases.hold(charge.claim);
  }
  count();
}

Task<> Decision::ask_shard_of(const Charge& first) {
  SharedLimits& shared = *first.shared;
  const int shard = shard_of(first);
  const RefusalMemory::Ticket ticket = shared.refusals.ticket(Clock::now());
  std::array<Charge*, most_zones_per_request> asked;
  std::array<Claim*, most_zones_per_request> claims;
  std::size_t size = 0;
  for (Charge& charge : undecided_) {
    if (!needs_redis(charge) || charge.shared != &shared || shard_of(charge) != shard) continue;
    charge.source = Source::redis;
    asked[size] = &charge;
    claims[size++] = &charge.claim;
  }
  const Claims together{claims.data(), size};
  const RedisStore::Result result = co_await shared.store.apply(Action::take, together);
  for (Charge* charge : std::span{asked.data(), size}) {
    if (result != RedisStore::Result::done) {
      charge->source = shared.refusals.recall_in_outage(charge->claim) ? Source::memory : Source::none;
      charge->redis_failed = true;
      continue;
    }
    const bool may_be_refunded =
        charge->ledger->decided_in_steps || (shared.sharded && charge->ledger->decided_with_others);
    shared.refusals.remember(ticket, charge->claim, may_be_refunded ? memory_when_refunds_happen : forever);
  }
}

void Decision::refund_locally(Charge& charge) {
  if (charge.source != Source::local || !charge.claim.reading.taken) return;
  charge.claim.detail = charge.claim.reading.receipt;
  if (charge.claim.cost > 0) charge.ledger->local->apply(Action::refund, charge.claim, unix_time<Duration>());
}

void Decision::take_back(Charge& charge) {
  // A slot is given back when the request ends.
  if (charge.is_slot()) return;
  refund_locally(charge);
  if (charge.source == Source::redis && charge.claim.reading.taken && charge.claim.cost > 0) {
    charge.claim.detail = charge.claim.reading.receipt;
    charge.shared->store.apply_unseen(Action::refund, charge.claim);
  }
  charge.source = Source::none;
}

// It waits for Redis, so that the client's next request finds the refund made.
Task<> Decision::refund_all() {
  std::vector<Task<RedisStore::Result>> calls;
  for (Charge& charge : charges_) {
    refund_locally(charge);
    if (charge.source != Source::redis || !charge.claim.reading.taken || charge.claim.cost == 0) continue;
    charge.claim.detail = charge.claim.reading.receipt;
    calls.push_back(charge.shared->store.apply(Action::refund, charge.claim));
  }
  for (Task<RedisStore::Result>& call : calls) co_await call;
}

void Decision::count() const {
  for (const Charge& charge : undecided_) {
    ZoneTotals& totals = *charge.zone().totals;
    if (charge.redis_failed) totals.without_redis->add();
    if (charge.claim.reading.retry > 0) {
      (charge.claim.shadow ? totals.shadow_rejected : totals.rejected)->add();
      totals.note_refused(charge.subject.text);
    } else if (outcome_ == Outcome::passed) {
      totals.passed->add();
    }
  }
}

const Charge* Decision::tightest(bool with_shadows) const {
  const auto tightness = [](const Charge& charge) {
    const Reading& reading = charge.claim.reading;
    return std::tuple{charge.claim.refuses(), reading.retry, !charge.claim.shadow, -charge.remaining(), reading.reset};
  };
  const Charge* found = nullptr;
  for (const Charge& charge : charges_) {
    if (charge.source == Source::none || (charge.claim.shadow && !with_shadows)) continue;
    if (!found || tightness(charge) > tightness(*found)) found = &charge;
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

}  // namespace sluice::features::rate_limit
