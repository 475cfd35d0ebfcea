#include "features/rate_limit/zone_storage.hpp"

#include <fmt/core.h>

namespace sluice::features::rate_limit {

ZoneStorage::ZoneStorage(const Zone& counted, const std::optional<RedisHandle>& redis, Loader& loader)
    : zone(counted), key_prefix(fmt::format("limit:1:{}:{}:{{", zone.name, zone.algorithm_name())) {
  if (redis) {
    redis_name = redis->name;
    redis_limits = RedisZones::for_redis(*redis, loader);
    if (!zone.is_nginx_zone())
      migration = KeyMigration::of({zone.name, key_prefix, zone.policy, zone.encoding}, *redis, loader);
  }
  local = loader.shared<LocalStore>(key_prefix + (redis ? "@" + redis->name : ""),
                                    [&] { return std::make_shared<LocalStore>(zone.local_bytes, redis.has_value()); });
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

}  // namespace sluice::features::rate_limit
