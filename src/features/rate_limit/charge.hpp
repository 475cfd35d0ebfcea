#pragma once

#include <algorithm>
#include <optional>

#include "features/rate_limit/zone_storage.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice::features::rate_limit {

// One zone's part in a request's decision.
struct Charge {
  enum class Source { none, cache, redis, local };

  const Zone& zone() const { return storage->zone; }
  bool is_slot() const { return check.policy.algorithm == Algorithm::concurrency; }
  // An unlimited key has nothing to tell its client, unless it is overridden.
  bool is_boundless() const { return check.policy.is_unlimited && check.result.quota == check.policy.limit; }
  std::int64_t capacity() const { return check.policy.capacity(check.result.quota); }
  std::int64_t remaining() const { return std::max<std::int64_t>(0, capacity() - check.result.used); }

  const ZoneStorage* storage;
  ClientKey client_key;
  Check check;
  Source source = Source::none;  // The check's result came from here.
  bool redis_failed = false;
  bool is_settled = false;
  RedisZones* redis_limits = nullptr;  // This is null for a local zone.
};

inline std::int64_t whole_seconds(std::int64_t milliseconds) { return (milliseconds + 999) / 1000; }

// Returns the seconds until a refused request would pass, or else until the usage resets. The value is rounded up.
inline std::int64_t seconds_to_reset(const Charge& charge) {
  const CheckResult& result = charge.check.result;
  return whole_seconds(result.retry_after_ms > 0 ? result.retry_after_ms : result.reset_ms);
}

inline bool is_cost(std::optional<std::int64_t> cost) { return cost && *cost >= 0 && *cost <= largest_amount; }

struct PreparedCharge {
  enum class Problem { none, skipped, missing_key, bad_cost, bad_rate };

  Problem problem;
  Charge charge{};
};

// Works out a request's key, policy and cost in a zone, except for those that are given. A shadow zone skips whatever
// it cannot count, and any other may throw BadInput.
PreparedCharge prepare_charge(const ZoneStorage& storage, const LimitRequest& given, Exchange& exchange);

// Fills in the names under which the stores know the charge.
void name_keys(Charge& charge, Exchange& exchange);

}  // namespace sluice::features::rate_limit
