#include "features/rate_limit/refusal_cache.hpp"

namespace sluice::features::rate_limit {
namespace {

struct Refusal {
  Policy policy;  // A refusal no longer applies if a reload changes the policy.
  std::int64_t cost;
  CheckResult result;
  Instant answered;
};

// A shorter refusal is not kept for outages, because it would expire before a call to Redis had timed out.
constexpr std::int64_t least_retry_ms_for_outage = 1000;

bool apply_refusal(const Refusal* refusal, Check& check) {
  if (!refusal || refusal->policy != check.policy || check.cost < refusal->cost) return false;
  const std::int64_t age =
      std::max<std::int64_t>(0, std::chrono::floor<Duration>(Clock::now() - refusal->answered).count());
  CheckResult& result = check.result = refusal->result;
  // A request with a higher cost is only known to fit once nothing is in use.
  if (check.cost > refusal->cost) result.retry_after_ms = std::max(result.retry_after_ms, result.reset_ms);
  result.retry_after_ms = std::max<std::int64_t>(1, result.retry_after_ms - age);
  result.reset_ms = std::max<std::int64_t>(0, result.reset_ms - age);
  return true;
}

}  // namespace

bool RefusalCache::lookup(Check& check) {
  return apply_refusal(std::any_cast<Refusal>(cache_->find(check.key)), check);
}

bool RefusalCache::lookup_in_outage(Check& check) {
  const std::any known = cache_->find_for_outage(check.key);
  const auto* refusal = std::any_cast<Refusal>(known.has_value() ? &known : cache_->find_last_known(check.key));
  return refusal && Clock::now() < refusal->answered + Duration{refusal->result.retry_after_ms} &&
         apply_refusal(refusal, check);
}

void RefusalCache::store_block(const Check& check) {
  CheckResult result = check.result;
  result.retry_after_ms = result.receipt;
  cache_->keep_change_for_outage(check.key, Refusal{check.policy, 1, result, Clock::now()}, sizeof(Refusal));
}

void RefusalCache::store(const Ticket& ticket, const Check& check, Duration at_most) {
  // A concurrency slot may be released at any moment, so its refusal is kept only if the limit is zero.
  const bool is_slot = check.policy.algorithm == Algorithm::concurrency;
  const std::int64_t retry_after_ms =
      std::max(check.result.retry_after_ms, check.policy.reserves ? 0 : check.next_retry_after_ms);
  if (retry_after_ms >= least_retry_ms_for_outage && (!is_slot || check.result.quota == 0)) {
    const CheckResult& result = check.result;
    const Refusal known{
        check.policy, check.cost, {result.quota, result.used, result.reset_ms, retry_after_ms}, ticket.asked};
    cache_->keep_for_outage(check.key, known, sizeof(Refusal));
  }
  if (check.result.retry_after_ms == 0 || is_slot || at_most == Duration{0}) return;
  const Instant now = Clock::now();
  // The lifetime is shortened by the round trip and by the 1 ms resolution of Redis's clock.
  const Duration lifetime = Duration{check.result.retry_after_ms - 1} - std::chrono::ceil<Duration>(now - ticket.asked);
  if (lifetime.count() <= 0) return;
  cache_->store(ticket.cache, check.key, Refusal{check.policy, check.cost, check.result, now},
                std::min(lifetime, at_most), sizeof(Refusal));
}

}  // namespace sluice::features::rate_limit
