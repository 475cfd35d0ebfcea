#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string_view>

// What both stores are asked, and what they answer. Times are in milliseconds. The Lua scripts use the same numbers.
namespace sluice::features::rate_limit {

inline constexpr std::int64_t largest_amount = 1'000'000'000'000;

enum class Algorithm { fixed_window = 1, clock_window, sliding_log, sliding_window, token_bucket, concurrency };

// A log and a set of leases take memory for each request that they hold.
constexpr std::int64_t largest_limit(Algorithm algorithm) {
  return algorithm == Algorithm::sliding_log || algorithm == Algorithm::concurrency ? 100'000 : largest_amount;
}

struct Policy {
  // The most that can be in use at once, when the limit is `quota` rather than the configured one.
  std::int64_t capacity(std::int64_t quota) const {
    if (quota == limit) return burst;
    const double scaled =
        std::floor(static_cast<double>(burst) * static_cast<double>(quota) / static_cast<double>(limit));
    return burst == limit || quota == 0 ? quota
                                        : static_cast<std::int64_t>(std::clamp<double>(scaled, 1, largest_amount));
  }

  // One gateway's part of the limit, while it cannot reach Redis. It has room for one request that the whole would
  // admit.
  Policy share(std::int64_t gateways, std::int64_t cost) const {
    const std::int64_t room = std::max(burst / gateways, std::clamp<std::int64_t>(cost, 1, burst));
    return {algorithm, algorithm == Algorithm::token_bucket ? std::max<std::int64_t>(1, limit / gateways) : room, room,
            window};
  }

  bool operator==(const Policy&) const = default;

  Algorithm algorithm = Algorithm::fixed_window;
  std::int64_t limit = 1;
  std::int64_t burst = 1;   // equal to the limit, except in a token bucket
  std::int64_t window = 1;  // for concurrency, the lease
};

enum class Action {
  take = 1,   // from every claim, or from none
  add,        // whether it fits or not; `detail` is how long ago it was used
  refund,     // `detail` is the receipt
  read,       // the receipt is then how long an override has left
  set_limit,  // to `cost`, for `detail` milliseconds
  reset,
};

struct Reading {
  std::int64_t quota = 0;  // the limit in force for this key
  std::int64_t used = 0;
  std::int64_t reset = 0;  // until nothing is in use
  std::int64_t retry = 0;  // until the cost would fit; 0 if it did
  std::int64_t receipt = 0;
  bool taken = false;

  bool operator==(const Reading&) const = default;
};

struct Claim {
  bool refuses() const { return reading.retry > 0 && !shadow; }

  Policy policy;
  std::string_view key;
  std::int64_t cost = 1;
  std::int64_t detail = 0;
  std::string_view lease;  // names one request's concurrency slots across the fleet
  bool shadow = false;     // does not stop the others from being taken
  Reading reading;
  std::int64_t next_retry = 0;  // from Redis: if this take used up the limit, until another like it would fit
};

}  // namespace sluice::features::rate_limit
