#pragma once

#include <memory>

#include "features/rate_limit/claim.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::rate_limit {

// Refusals that Redis has given, for as long as they are sure to hold.
class RefusalMemory {
 public:
  // Taken before asking Redis.
  struct Ticket {
    NearCache::Ticket cache;
    Instant asked;
  };

  explicit RefusalMemory(std::shared_ptr<NearCache> cache) : cache_(std::move(cache)) {}

  // Fills in the reading if the claim is sure not to fit.
  bool recall(Claim& claim);
  // The same, when Redis has failed, from what any worker has been told.
  bool recall_in_outage(Claim& claim);
  Ticket ticket(Instant now) const { return {cache_->ticket(), now}; }
  void remember(const Ticket& ticket, const Claim& claim, Duration at_most);
  // For an override that admits nothing, which has just been set.
  void remember_block(const Claim& claim);
  // On every gateway.
  Task<bool> forget(std::string_view key) { return cache_->invalidate(key); }

 private:
  std::shared_ptr<NearCache> cache_;
};

}  // namespace sluice::features::rate_limit
