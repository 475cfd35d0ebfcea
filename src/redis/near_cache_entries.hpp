#pragma once

#include <any>
#include <array>

#include "sluice/base/lru_cache.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::redis {

// The entries of one near cache and the record of their invalidations, with no I/O.
class NearCacheEntries {
 public:
  explicit NearCacheEntries(std::size_t most_bytes) : entries_(most_bytes) {}

  const std::any* find(std::string_view key, Instant now);
  const std::any* find_last_known(std::string_view key, Instant now);
  NearCache::Ticket ticket() const { return {epoch_}; }
  void store(NearCache::Ticket ticket, std::string_view key, std::any value, Instant expiry, std::size_t bytes);

  void drop(std::string_view key);
  void drop_prefix(std::string_view prefix);

  // Call this when invalidations may have been missed. find() stops returning the current entries. find_last_known()
  // returns them for a short time more, which covers a Redis that is still recovering.
  void mark_all_stale(Instant now);
  std::size_t bytes() const { return entries_.bytes(); }

 private:
  struct Entry {
    std::any value;
    Instant expiry;
    std::uint64_t epoch;
  };

  std::uint64_t& dropped_at(std::string_view key);

  LruCache<Entry> entries_;
  // This holds the epoch of the last drop for each key hash, so that dropping some keys does not block storing others.
  std::array<std::uint64_t, 1024> dropped_at_{};
  std::uint64_t all_dropped_at_ = 0;
  std::uint64_t stale_before_ = 0;
  std::uint64_t unusable_before_ = 0;
  Instant stale_usable_until_;
  std::uint64_t epoch_ = 0;
};

}  // namespace sluice::redis
