#include "features/rate_limit/refusal_memory.hpp"

namespace sluice::features::rate_limit {
namespace {

struct Refusal {
  Policy policy;  // a reload may change it
  std::int64_t cost;
  Reading reading;
  Instant answered;
};

// One that is shorter would be over before a call to Redis had timed out.
constexpr std::int64_t least_retry_for_outage = 1000;

bool apply(const Refusal* refusal, Claim& claim) {
  if (!refusal || refusal->policy != claim.policy || claim.cost < refusal->cost) return false;
  const std::int64_t age =
      std::max<std::int64_t>(0, std::chrono::floor<Duration>(Clock::now() - refusal->answered).count());
  Reading& reading = claim.reading = refusal->reading;
  // When a dearer request would fit is not known, except that it will once nothing is in use.
  if (claim.cost > refusal->cost) reading.retry = std::max(reading.retry, reading.reset);
  reading.retry = std::max<std::int64_t>(1, reading.retry - age);
  reading.reset = std::max<std::int64_t>(0, reading.reset - age);
  return true;
}

}  // namespace

bool RefusalMemory::recall(Claim& claim) { return apply(std::any_cast<Refusal>(cache_->find(claim.key)), claim); }

bool RefusalMemory::recall_in_outage(Claim& claim) {
  const std::any known = cache_->find_for_outage(claim.key);
  const auto* refusal = std::any_cast<Refusal>(known.has_value() ? &known : cache_->find_last_known(claim.key));
  return refusal && Clock::now() < refusal->answered + Duration{refusal->reading.retry} && apply(refusal, claim);
}

void RefusalMemory::remember_block(const Claim& claim) {
  Reading reading = claim.reading;
  reading.retry = reading.receipt;
  cache_->keep_change_for_outage(claim.key, Refusal{claim.policy, 1, reading, Clock::now()}, sizeof(Refusal));
}

void RefusalMemory::remember(const Ticket& ticket, const Claim& claim, Duration at_most) {
  // A slot may come free at any moment.
  const bool is_slot = claim.policy.algorithm == Algorithm::concurrency;
  const std::int64_t retry = std::max(claim.reading.retry, claim.next_retry);
  if (retry >= least_retry_for_outage && (!is_slot || claim.reading.quota == 0)) {
    const Reading& reading = claim.reading;
    const Refusal known{claim.policy, claim.cost, {reading.quota, reading.used, reading.reset, retry}, ticket.asked};
    cache_->keep_for_outage(claim.key, known, sizeof(Refusal));
  }
  if (claim.reading.retry == 0 || is_slot) return;
  const Instant now = Clock::now();
  // Redis decided at some time after it was asked, and its clock is read to the millisecond.
  const Duration lifetime = Duration{claim.reading.retry - 1} - std::chrono::ceil<Duration>(now - ticket.asked);
  if (lifetime.count() <= 0) return;
  cache_->store(ticket.cache, claim.key, Refusal{claim.policy, claim.cost, claim.reading, now},
                std::min(lifetime, at_most), sizeof(Refusal));
}

}  // namespace sluice::features::rate_limit
