#include "redis/near_cache_entries.hpp"

#include <algorithm>

namespace sluice::redis {

const std::any* NearCacheEntries::find(std::string_view key, Instant now) {
  const Entry* entry = entries_.find(key);
  return entry && entry->expiry > now && entry->epoch >= stale_before_ ? &entry->value : nullptr;
}

const std::any* NearCacheEntries::find_last_known(std::string_view key, Instant now) {
  const Entry* entry = entries_.find(key);
  return entry && entry->epoch >= (now < stale_usable_until_ ? unusable_before_ : stale_before_) ? &entry->value
                                                                                                 : nullptr;
}

void NearCacheEntries::mark_all_stale(Instant now) {
  constexpr std::chrono::seconds recovery_time{30};
  if (now >= stale_usable_until_) unusable_before_ = stale_before_;
  stale_before_ = all_dropped_at_ = ++epoch_;
  stale_usable_until_ = now + recovery_time;
}

void NearCacheEntries::store(NearCache::Ticket ticket, std::string_view key, std::any value, Instant expiry,
                             std::size_t bytes) {
  const bool was_invalidated = ticket.epoch < std::max(all_dropped_at_, dropped_at(key));
  if (!was_invalidated) entries_.store(key, {std::move(value), expiry, epoch_}, bytes);
}

void NearCacheEntries::drop(std::string_view key) {
  dropped_at(key) = ++epoch_;
  entries_.erase(key);
}

void NearCacheEntries::drop_prefix(std::string_view prefix) {
  all_dropped_at_ = ++epoch_;
  entries_.erase_prefix(prefix);
}

std::uint64_t& NearCacheEntries::dropped_at(std::string_view key) {
  return dropped_at_[std::hash<std::string_view>{}(key) % dropped_at_.size()];
}

}  // namespace sluice::redis
