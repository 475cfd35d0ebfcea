#pragma once

#include <any>
#include <cstdint>
#include <string_view>

#include "sluice/redis/redis.hpp"

namespace sluice {

// One worker's cache of values from Redis. It is bounded, evicts the least recently used entry first, and returns no
// entries while it may have missed an invalidation.
class NearCache {
 public:
  // A ticket is taken before a call to Redis, so that store() can drop a value that was invalidated in the meantime.
  struct Ticket {
    std::uint64_t epoch = 0;
  };

  virtual ~NearCache() = default;

  // Returns the value or null. The pointer is valid until the caller next suspends or changes the cache.
  virtual const std::any* find(std::string_view key) = 0;
  // Returns the last value even if it has expired, unless it is known to have changed. Use this when Redis has failed.
  virtual const std::any* find_last_known(std::string_view key) = 0;
  // Stores a value that every worker can get from find_for_outage() when Redis has failed. Both calls take a lock.
  virtual void keep_for_outage(std::string_view key, std::any value, std::size_t bytes) = 0;
  // Works like keep_for_outage() for a key that this process has just invalidated. The value survives the echo of that
  // invalidation from Redis.
  virtual void keep_change_for_outage(std::string_view key, std::any value, std::size_t bytes) = 0;
  virtual std::any find_for_outage(std::string_view key) = 0;

  virtual Ticket ticket() const = 0;
  // `bytes` is what the value holds on the heap; the key and the bookkeeping are added to it.
  virtual void store(Ticket ticket, std::string_view key, std::any value, Duration lifetime, std::size_t bytes = 0) = 0;

  // When the task ends, no worker of this process holds the entry, and other gateways drop it within a second. The
  // result is false if the invalidation could not be published.
  virtual Task<bool> invalidate(std::string_view key) = 0;
  virtual Task<bool> invalidate_prefix(std::string_view prefix) = 0;
  // Invalidates the key on every worker of this process only. That is enough for an entry that lives under a second.
  virtual void invalidate_here(std::string_view key) = 0;
  // Returns the channel and message with which a script can PUBLISH an invalidation together with its change.
  virtual RedisWords announcement(std::string_view key) const = 0;
};

// Caches with the same Redis and topic invalidate each other on every gateway. `most_bytes` applies to each worker, and
// `outage_bytes` to what the process keeps for an outage.
PerWorker<NearCache> near_cache(Loader& loader, const RedisHandle& redis, std::string_view topic,
                                std::size_t most_bytes, std::size_t outage_bytes = 3 * 1024 * 1024);

}  // namespace sluice
