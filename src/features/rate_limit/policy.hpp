#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "features/rate_limit/calendar.hpp"

namespace sluice::features::rate_limit {

inline constexpr std::int64_t largest_amount = 1'000'000'000'000;
inline constexpr std::int64_t longest_time_ms = 3650 * day_ms;
inline constexpr std::int64_t default_lease_ms = 10'000;

enum class Algorithm {
  fixed_window = 1,
  clock_window,
  sliding_log,
  sliding_window,
  token_bucket,
  concurrency,
  calendar_window
};

constexpr bool is_fixed_window(Algorithm algorithm) {
  return algorithm <= Algorithm::clock_window || algorithm == Algorithm::calendar_window;
}

// A sliding log and a concurrency limit use memory for every request that they count, so their limits are smaller.
constexpr std::int64_t largest_limit(Algorithm algorithm) {
  return algorithm == Algorithm::sliding_log || algorithm == Algorithm::concurrency ? 100'000 : largest_amount;
}

struct Policy {
  // Returns the most that can be in use at once when an override replaces the configured limit with `quota`.
  std::int64_t capacity(std::int64_t quota) const {
    if (quota == limit) return burst;
    const double scaled =
        std::floor(static_cast<double>(burst) * static_cast<double>(quota) / static_cast<double>(limit));
    return burst == limit || quota == 0 ? quota
                                        : static_cast<std::int64_t>(std::clamp<double>(scaled, 1, largest_amount));
  }

  // Returns one gateway's share of the limit, for use while Redis is unreachable. The share always has room for one
  // request that the whole limit would admit.
  Policy share(std::int64_t gateways, std::int64_t cost) const {
    const std::int64_t room = std::max(burst / gateways, std::clamp<std::int64_t>(cost, 1, burst));
    Policy part = *this;
    part.limit = algorithm == Algorithm::token_bucket ? std::max<std::int64_t>(1, limit / gateways) : room;
    part.burst = room;
    return part;
  }

  bool operator==(const Policy&) const = default;

  Algorithm algorithm = Algorithm::fixed_window;
  std::int64_t limit = 1;
  std::int64_t burst = 1;      // The burst equals the limit, except in a token bucket.
  std::int64_t window_ms = 1;  // For a concurrency limit, this is the lease time.
  std::int64_t ban_ms = 0;
  std::int64_t delay_ms = 0;
  Calendar calendar;
  bool reserves = false;     // The cost is settled after the reply.
  bool is_variable = false;  // The key's state records the policy, because the configuration does not say it.
  bool is_unlimited = false;
};

}  // namespace sluice::features::rate_limit
