#pragma once

#include <memory>

#include "features/rate_limit/check.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::rate_limit {

// Caches the refusals that Redis has given for as long as they are certain to hold.
class RefusalCache {
 public:
  // The state of the cache and the time, both recorded before a call to Redis.
  struct Ticket {
    NearCache::Ticket cache;
    Instant asked;
  };

  explicit RefusalCache(std::shared_ptr<NearCache> cache) : cache_(std::move(cache)) {}

  // Returns true and fills in the result if a cached refusal covers the check.
  bool lookup(Check& check);
  // Works like lookup() after Redis has failed, and also uses the refusals that other workers have received.
  bool lookup_in_outage(Check& check);
  Ticket ticket(Instant now) const { return {cache_->ticket(), now}; }
  void store(const Ticket& ticket, const Check& check, Duration at_most);
  // Records a new override with a limit of zero, so that the key stays blocked during an outage.
  void store_block(const Check& check);
  // Removes the key's refusal on every gateway.
  Task<bool> invalidate(std::string_view key) { return cache_->invalidate(key); }

 private:
  std::shared_ptr<NearCache> cache_;
};

}  // namespace sluice::features::rate_limit
