#include "features/rate_limit/refusal_memory.hpp"

namespace sluice::features::rate_limit {
namespace {

struct Refusal {
  Policy policy;  // a reload may change it
  std::int64_t cost;
  Reading reading;
  Instant answered;
};

}  // namespace

bool RefusalMemory::recall(Claim& claim) {
  const auto* refusal = std::any_cast<Refusal>(cache_->find(claim.key));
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

void RefusalMemory::remember(const Ticket& ticket, const Claim& claim, Duration at_most) {
  // A slot may come free at any moment.
  if (claim.reading.retry == 0 || claim.policy.algorithm == Algorithm::concurrency) return;
  const Instant now = Clock::now();
  // Redis decided at some time after it was asked, and its clock is read to the millisecond.
  const Duration lifetime = Duration{claim.reading.retry - 1} - std::chrono::ceil<Duration>(now - ticket.asked);
  if (lifetime.count() <= 0) return;
  cache_->store(ticket.cache, claim.key, Refusal{claim.policy, claim.cost, claim.reading, now},
                std::min(lifetime, at_most), sizeof(Refusal));
}

}  // namespace sluice::features::rate_limit
