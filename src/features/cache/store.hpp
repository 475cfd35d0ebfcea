#pragma once

#include <random>
#include <variant>

#include "features/cache/fill_lock.hpp"
#include "features/cache/memory_budget.hpp"
#include "features/cache/purger.hpp"
#include "features/cache/redis_keys.hpp"
#include "features/cache/semaphore.hpp"
#include "sluice/net/batcher.hpp"

namespace sluice::features::cache {

// One worker's access to the cache in one Redis, and to the near cache in front of that Redis.
class Store {
 public:
  struct Limits {
    std::uint64_t redis_bytes;
    std::size_t local_bytes;
  };

  Store(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, Limits limits,
        Purger::PendingReport pending_report);

  // Finds a fresh reply in the near cache, or returns null. The pointer is valid until the caller next suspends.
  template <class VariantFor>
  const CachedReply* find_local(std::string_view name, std::string_view scope, const VariantFor& variant_for,
                                Instant now) {
    const auto* known = std::any_cast<LocalVariants>(near_->find(name));
    if (!known) return nullptr;
    for (const LocalVariant& item : *known) {
      if (item.scope == scope && now < item.cached.fresh_until && item.text == variant_for(item.vary))
        return &item.cached;
    }
    return nullptr;
  }
  // Looks a key up in Redis. Equal lookups in one turn of the loop share one call.
  void find_in_redis(const LookupRequest& lookup, Pending<LookupResult>& result) { lookups_.add(lookup, {}, result); }
  // Completes `woken` when the next lookup is due. All waiters wake in one turn, so that their lookups share calls.
  void wait_for_fill(Pending<bool>& woken);
  Purger& purger() { return purger_; }
  const MemoryBudget& memory() const { return memory_; }
  // Counts the entry against the memory budget for as long as anything holds the returned pointer.
  std::shared_ptr<const Entry> charge_to_budget(std::shared_ptr<const Entry> entry) const;

 private:
  friend class FillLock;

  // Redis keeps each reply in memory until it has been read, so only a few large entries are transferred at a time.
  static constexpr std::size_t most_large_transfers = 4;
  static constexpr std::size_t large_entry_bytes = 64 * 1024;
  static constexpr Duration longest_wait_to_transfer{5000};

  struct LocalVariant {
    std::string scope;
    std::string vary;
    std::string text;
    CachedReply cached;
  };
  // All variants of a key form one item of the near cache, so that they are invalidated together.
  using LocalVariants = std::vector<LocalVariant>;

  Task<RedisResult> run_lock_script(const LookupRequest& lookup, LockCommand command, std::string_view owner,
                                    std::string_view detail);
  Task<RedisResult> call_lookup_script(const LookupRequest& lookup, const std::string& owner);
  Task<std::vector<LookupResult>> run_lookup(const LookupRequest& lookup, std::size_t requests);
  void keep_locally(NearCache::Ticket ticket, const LookupRequest& lookup, const CachedReply& cached);
  void wake_waiters();

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> near_;
  Limits limits_;
  RedisKeys keys_;
  std::int64_t bytes_per_partition_;
  MemoryBudget memory_;
  Semaphore large_transfers_;
  Purger purger_;
  std::minstd_rand random_{std::random_device{}()};
  std::vector<Completion<bool>> waiters_;
  Timer poll_timer_;
  Batcher<LookupRequest, std::monostate, LookupResult> lookups_;
};

}  // namespace sluice::features::cache
