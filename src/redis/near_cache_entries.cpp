#include "redis/recent_entries.hpp"

#include <algorithm>

namespace sluice::redis {

const std::any* RecentEntries::find(std::string_view key, Instant now) {
  const Entry* entry = entries_.find(key);
  return entry && entry->expiry > now && entry->epoch >= doubted_at_ ? &entry->value : nullptr;
}

const std::any* RecentEntries::find_last_known(std::string_view key, Instant now) {
  const Entry* entry = entries_.find(key);
  return entry && entry->epoch >= (now < doubted_until_ ? forgotten_at_ : doubted_at_) ? &entry->value : nullptr;
}

void RecentEntries::doubt_all(Instant now) {
  constexpr std::chrono::seconds time_to_come_back{30};
  if (now >= doubted_until_) forgotten_at_ = doubted_at_;
  doubted_at_ = all_dropped_at_ = ++epoch_;
  doubted_until_ = now + time_to_come_back;
}

void RecentEntries::store(NearCache::Ticket ticket, std::string_view key, std::any value, Instant expiry,
                          std::size_t bytes) {
  const bool overtaken = ticket.epoch < std::max(all_dropped_at_, dropped_at(key));
  if (!overtaken) entries_.store(key, {std::move(value), expiry, epoch_}, bytes);
}

void RecentEntries::drop(std::string_view key) {
  dropped_at(key) = ++epoch_;
  entries_.erase(key);
}

void RecentEntries::drop_prefix(std::string_view prefix) {
  all_dropped_at_ = ++epoch_;
  entries_.erase_prefix(prefix);
}

std::uint64_t& RecentEntries::dropped_at(std::string_view key) {
  return dropped_at_[std::hash<std::string_view>{}(key) % dropped_at_.size()];
}

}  // namespace sluice::redis
