#pragma once

#include <memory>
#include <optional>
#include <string>

#include "features/rate_limit/key_migration.hpp"
#include "features/rate_limit/local_store.hpp"
#include "features/rate_limit/redis_zones.hpp"
#include "features/rate_limit/slot_queue.hpp"
#include "features/rate_limit/zone.hpp"

namespace sluice::features::rate_limit {

// The stores that hold one zone's counts.
struct ZoneStorage {
  ZoneStorage(const Zone& counted, const std::optional<RedisHandle>& redis, Loader& loader);

  std::string_view storage_key(const ClientKey& client_key, Exchange& exchange) const;
  // `month` is written as "2030-01".
  std::string_view history_key(const ClientKey& client_key, std::string_view month, Exchange& exchange) const;
  bool is_migrating(const Exchange& exchange) const {
    return migration && exchange.local(*migration).blocks_requests();
  }

  const Zone& zone;
  std::string redis_name;
  std::optional<PerWorker<RedisZones>> redis_limits;
  // This is the store of a local zone, or the fallback for a zone in Redis.
  std::shared_ptr<LocalStore> local;
  std::string key_prefix;
  std::optional<PerWorker<RedisZones>> history;  // Even a local zone keeps its history in Redis.
  std::string history_prefix;
  std::shared_ptr<SlotQueue> slot_queue;  // Only a concurrency limit with a delay has one.
  std::optional<PerWorker<KeyMigration>> migration;
  // Some location combines this zone with other zones.
  bool decided_with_others = false;
  // Some location combines this zone with zones of another Redis or another access stage.
  bool decided_in_steps = false;
};

}  // namespace sluice::features::rate_limit
