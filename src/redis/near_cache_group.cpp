#include "redis/near_cache_group.hpp"

#include <utility>

namespace sluice::redis {

void NearCacheGroup::join(Inbox& inbox) {
  const std::lock_guard lock{mutex_};
  inboxes_.insert(&inbox);
}

void NearCacheGroup::leave(Inbox& inbox) {
  const std::lock_guard lock{mutex_};
  inboxes_.erase(&inbox);
}

void NearCacheGroup::post(const Invalidation& invalidation) {
  constexpr std::size_t most_unread = 1024;
  forget_for_outage(invalidation, Instant::max());
  const std::lock_guard lock{mutex_};
  for (Inbox* inbox : inboxes_) {
    if (inbox->pending.size() == most_unread) inbox->pending.assign(1, Invalidation::everything());
    inbox->pending.push_back(invalidation);
    inbox->has_pending = true;
  }
}

std::vector<Invalidation> NearCacheGroup::collect(Inbox& inbox) {
  const std::lock_guard lock{mutex_};
  inbox.has_pending = false;
  return std::exchange(inbox.pending, {});
}

void NearCacheGroup::keep_for_outage(std::string_view key, OutageEntry kept, std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  for_outage_.store(key, std::move(kept), bytes);
}

std::any NearCacheGroup::find_for_outage(std::string_view key) {
  const std::lock_guard lock{mutex_};
  const OutageEntry* found = for_outage_.find(key);
  return found ? found->value : std::any{};
}

void NearCacheGroup::forget_for_outage(const Invalidation& invalidation, Instant announced) {
  const std::lock_guard lock{mutex_};
  if (invalidation.scope == Invalidation::Scope::prefix) return for_outage_.erase_prefix(invalidation.text);
  const OutageEntry* kept = for_outage_.find(invalidation.text);
  if (kept && announced >= kept->ignores_announcements_until) for_outage_.erase(invalidation.text);
}

}  // namespace sluice::redis
