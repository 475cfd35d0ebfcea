#include "features/rate_limit/zone_storage.hpp"

#include <fmt/core.h>

namespace sluice::features::rate_limit {

ZoneStorage::ZoneStorage(const Zone& counted, const std::optional<RedisHandle>& redis, Loader& loader)
    : zone(counted),
      key_prefix(fmt::format("limit:1:{}:{}:{{", zone.name, algorithm_name(zone.policy.algorithm))),
      history_prefix("usage:1:" + zone.name + ':') {
  if (zone.history > Duration{0}) history = RedisZones::for_redis(*redis, loader);
  if (zone.policy.algorithm == Algorithm::concurrency && zone.policy.delay_ms > 0)
    slot_queue = loader.shared<SlotQueue>(zone.name, [] { return std::make_shared<SlotQueue>(); });
  if (!zone.is_local) {
    redis_name = redis->name;
    redis_limits = RedisZones::for_redis(*redis, loader);
    // Format 1 had neither of these kinds of zone.
    if (!zone.is_nginx_zone() && !zone.policy.is_variable)
      migration = KeyMigration::of({zone.name, key_prefix, zone.policy, zone.encoding}, *redis, loader);
  }
  local = loader.shared<LocalStore>(key_prefix + (redis_limits ? "@" + redis->name : ""),
                                    [&] { return std::make_shared<LocalStore>(zone.local_bytes, !zone.is_local); });
}

// The client key is the hash tag, so on Cluster one client's zones share a slot and are decided in one step.
std::string_view ZoneStorage::storage_key(const ClientKey& client_key, Exchange& exchange) const {
  // A short key in memory needs no encoding.
  if (!redis_limits && zone.is_nginx_zone() && client_key.text.size() <= KeyEncoding::longest_plain_key)
    return client_key.text;
  const std::string_view name = zone.encoding.encode(client_key, exchange.arena);
  if (!redis_limits) return name;
  return exchange.arena.join({exchange.local(*redis_limits).store.redis().prefix(), key_prefix, name, "}"});
}

std::string_view ZoneStorage::history_key(const ClientKey& client_key, std::string_view month,
                                          Exchange& exchange) const {
  return exchange.arena.join({exchange.local(*history).store.redis().prefix(), history_prefix, month, ":{",
                              zone.encoding.encode(client_key, exchange.arena), "}"});
}

}  // namespace sluice::features::rate_limit
