#pragma once

#include <memory>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "features/cache/purger.hpp"
#include "features/cache/redis_keys.hpp"
#include "features/cache/redis_scripts.hpp"
#include "features/cache/store.hpp"
#include "sluice/net/batcher.hpp"
#include "sluice/net/semaphore.hpp"
#include "sluice/redis/near_cache.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::cache {

// One worker's access to the cache in one Redis, and to the near cache in front of that Redis.
class RedisStore final : public Store {
 public:
  struct Limits {
    std::uint64_t redis_bytes;
    std::size_t local_bytes;
  };

  RedisStore(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, Limits limits,
             Purger::PendingReport pending_report);

  const LocalVariants* find_local(std::string_view name) override {
    return std::any_cast<LocalVariants>(near_->find(name));
  }
  // Equal lookups in one turn of the loop share one call.
  Task<LookupResult> look_up(const LookupRequest& lookup) override;

  Task<Count> purge(std::string name) override { return purger_.purge(std::move(name)); }
  Task<Count> purge_prefix(std::string prefix) override { return purger_.purge_prefix(std::move(prefix)); }
  void purge_in_background(const std::string& name) override { purger_.queue_retry(name); }
  bool is_purge_pending(std::string_view name) const override { return purger_.is_pending(name); }

 private:
  friend class RedisFillLock;

  // Redis keeps each reply in memory until it has been read, so only a few large entries are transferred at a time.
  static constexpr std::size_t most_large_transfers = 4;
  static constexpr std::size_t large_entry_bytes = 64 * 1024;
  static constexpr Duration longest_wait_to_transfer{5000};

  Task<RedisResult> run_lock_script(const LookupRequest& lookup, LockCommand command, std::string_view owner,
                                    std::string_view detail);
  Task<RedisResult> call_lookup_script(const LookupRequest& lookup, const std::string& owner);
  Task<std::vector<LookupResult>> run_lookup(const LookupRequest& lookup, std::size_t requests);
  void keep_locally(NearCache::Ticket ticket, const LookupRequest& lookup, const CachedReply& cached);

  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> near_;
  Limits limits_;
  RedisKeys keys_;
  std::int64_t bytes_per_partition_;
  Semaphore large_transfers_;
  Purger purger_;
  std::minstd_rand random_{std::random_device{}()};
  Batcher<LookupRequest, std::monostate, LookupResult> lookups_;
};

}  // namespace sluice::features::cache
