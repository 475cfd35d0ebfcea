#pragma once

#include <any>
#include <array>

#include "sluice/base/lru_cache.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::redis {

// What a near cache holds, with no I/O.
class RecentEntries {
 public:
  explicit RecentEntries(std::size_t most_bytes) : entries_(most_bytes) {}

  const std::any* find(std::string_view key, Instant now);
  const std::any* find_last_known(std::string_view key, Instant now);
  NearCache::Ticket ticket() const { return {epoch_}; }
  void store(NearCache::Ticket ticket, std::string_view key, std::any value, Instant expiry, std::size_t bytes);

  void drop(std::string_view key);
  void drop_prefix(std::string_view prefix);

  // For when invalidations may have been missed. What is held is no longer found, and is last known only for a short
  // time, which covers a Redis that is still coming back.
  void doubt_all(Instant now);
  std::size_t bytes() const { return entries_.bytes(); }

 private:
  struct Entry {
    std::any value;
    Instant expiry;
    std::uint64_t epoch;
  };

  std::uint64_t& dropped_at(std::string_view key);

  LruCache<Entry> entries_;
  // When keys were last dropped, by hash, so that a stream of drops does not stop every other key being stored.
  std::array<std::uint64_t, 1024> dropped_at_{};
  std::uint64_t all_dropped_at_ = 0;
  std::uint64_t doubted_at_ = 0;
  std::uint64_t forgotten_at_ = 0;
  Instant doubted_until_;
  std::uint64_t epoch_ = 0;
};

}  // namespace sluice::redis
