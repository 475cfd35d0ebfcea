#pragma once

#include <cstdint>
#include <string_view>

#include "features/rate_limit/policy.hpp"

// The requests and results that the local store and the Redis store share. The Lua scripts use the same enum values.
namespace sluice::features::rate_limit {

enum class Action {
  take = 1,   // Takes `cost` from every check of a request, or from none.
  add,        // Adds `cost` even over the limit. `detail` is the usage's age in milliseconds.
  refund,     // Gives `cost` back. `detail` is the receipt of the take.
  read,       // Reports the usage without changing it.
  set_limit,  // Overrides the limit with `cost` for `detail` milliseconds.
  reset,      // Clears the usage, the override and any ban.
  settle,     // Corrects a take of `cost` to `real_cost`, even into debt. `detail` is the receipt of the take.
  record,     // Adds `cost` to the history alone.
};

struct CheckResult {
  std::int64_t quota = 0;  // This is the key's override, or else the configured limit.
  std::int64_t used = 0;
  std::int64_t reset_ms = 0;  // After this time, nothing is in use.
  std::int64_t retry_after_ms =
      0;  // After this time, a take would fit, or is 0 if it did. For a read, it is what a ban has left.
  // After a take or an add, this identifies the usage for a refund. After any other action, it is the number of
  // milliseconds that the key's override has left.
  std::int64_t receipt = 0;
  bool taken = false;
  std::int64_t delay_ms = 0;  // The cost has been taken ahead of time, so the request must wait this long.

  bool operator==(const CheckResult&) const = default;
};

// The place of one day's usage in Redis. The key is empty if the zone keeps no history.
struct HistoryPlace {
  std::string_view key;
  std::string_view day;
  std::int64_t ttl_ms = 0;
};

// One key and cost to apply to a limit, together with the store's result.
struct Check {
  bool refuses() const { return result.retry_after_ms > 0 && !shadow; }

  // Somebody is billed by such a check, so it is counted exactly once even if a call to Redis has no answer.
  bool is_durable() const { return policy.reserves || !history.key.empty(); }

  Policy policy;
  std::string_view key;
  std::int64_t cost = 1;
  std::int64_t detail = 0;  // Each Action says what this means.
  std::string_view lease;   // The lease identifies one request's concurrency slots among all gateways.
  bool shadow = false;      // A shadow check never refuses the request.
  CheckResult result;
  // If a take in Redis used up the limit, an identical take would fit after this time.
  std::int64_t next_retry_after_ms = 0;
  std::int64_t real_cost = 0;
  HistoryPlace history;
  const Policy* whole_policy = nullptr;  // If `policy` is a share for an outage, Redis counts with this.
};

}  // namespace sluice::features::rate_limit
