#pragma once

#include <algorithm>
#include <optional>

#include "features/rate_limit/zone_storage.hpp"

namespace sluice::features::rate_limit {

// One zone's part in a request's decision.
struct Charge {
  enum class Source { none, cache, redis, local };

  const Zone& zone() const { return storage->zone; }
  bool is_slot() const { return check.policy.algorithm == Algorithm::concurrency; }
  std::int64_t capacity() const { return check.policy.capacity(check.result.quota); }
  std::int64_t remaining() const { return std::max<std::int64_t>(0, capacity() - check.result.used); }

  const ZoneStorage* storage;
  ClientKey client_key;
  Check check;
  Source source = Source::none;  // The check's result came from here.
  bool redis_failed = false;
  RedisZones* redis_limits = nullptr;  // This is null for a local zone.
};

inline std::int64_t whole_seconds(std::int64_t milliseconds) { return (milliseconds + 999) / 1000; }

// Returns the seconds until a refused request would pass, or else until the usage resets. The value is rounded up.
inline std::int64_t seconds_to_reset(const Charge& charge) {
  const CheckResult& result = charge.check.result;
  return whole_seconds(result.retry_after_ms > 0 ? result.retry_after_ms : result.reset_ms);
}

inline bool is_cost(std::optional<std::int64_t> cost) { return cost && *cost >= 0 && *cost <= largest_amount; }

// Returns the request's cost, or nothing if the cost is not a valid whole number. An empty cost counts as 1.
inline std::optional<std::int64_t> cost_of(const Zone& zone, Exchange& exchange) {
  const std::string_view text = zone.cost ? zone.cost->render(exchange) : "";
  const std::optional<std::int64_t> cost = text.empty() ? 1 : parse_integer(text);
  return is_cost(cost) ? cost : std::nullopt;
}

inline ClientKey client_key_for(std::string_view key, const Zone& zone, Exchange& exchange) {
  if (!key.empty() || zone.on_empty != Zone::OnEmpty::address) return {key};
  return {zone.group_address(exchange.client.text, exchange.arena), true};
}

inline Charge charge_for(const ZoneStorage& storage, const ClientKey& client_key, std::int64_t cost,
                         Exchange& exchange) {
  Charge charge{&storage, client_key, {storage.zone.policy, storage.storage_key(client_key, exchange), cost}};
  charge.check.shadow = storage.zone.shadow;
  if (charge.is_slot() && storage.redis_limits) charge.check.lease = exchange.arena.keep(SlotLeases::new_name());
  return charge;
}

}  // namespace sluice::features::rate_limit
