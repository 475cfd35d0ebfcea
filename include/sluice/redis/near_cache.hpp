#pragma once

#include <any>
#include <cstdint>
#include <string_view>

#include "sluice/redis/redis.hpp"

namespace sluice {

// One worker's memory of things that Redis has said. It is bounded, drops the least recently used entry first, and
// answers nothing while it may have missed an invalidation.
class NearCache {
 public:
  // Taken before asking Redis, so that an answer which an invalidation overtook is not stored.
  struct Ticket {
    std::uint64_t epoch = 0;
  };

  virtual ~NearCache() = default;

  // Valid until the caller next waits or changes the cache.
  virtual const std::any* find(std::string_view key) = 0;
  // For when Redis has failed: what it last said, however old, unless that is known to have changed.
  virtual const std::any* find_last_known(std::string_view key) = 0;
  // The same, for what every worker of the process must know when Redis has failed. It takes a lock.
  virtual void keep_for_outage(std::string_view key, std::any value, std::size_t bytes) = 0;
  // For what this process has just invalidated, so that the announcement does not undo it when it comes back.
  virtual void keep_change_for_outage(std::string_view key, std::any value, std::size_t bytes) = 0;
  virtual std::any find_for_outage(std::string_view key) = 0;

  virtual Ticket ticket() const = 0;
  // `bytes` is what the value holds on the heap; the key and the bookkeeping are added to it.
  virtual void store(Ticket ticket, std::string_view key, std::any value, Duration lifetime, std::size_t bytes = 0) = 0;

  // When the task ends, no worker of this process holds the entry, and other gateways drop it within a second.
  // False if Redis could not be told.
  virtual Task<bool> invalidate(std::string_view key) = 0;
  virtual Task<bool> invalidate_prefix(std::string_view prefix) = 0;
  // On every worker of this process. Enough for an entry that is stored for less than a second.
  virtual void invalidate_here(std::string_view key) = 0;
  // The channel and the message with which a script can PUBLISH an invalidation together with its change.
  virtual RedisWords announcement(std::string_view key) const = 0;
};

// Caches with the same Redis and topic invalidate each other, on every gateway. The size is for each worker.
PerWorker<NearCache> near_cache(Loader& loader, const RedisHandle& redis, std::string_view topic,
                                std::size_t most_bytes);

}  // namespace sluice
