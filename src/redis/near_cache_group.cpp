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

void NearCacheGroup::post(const std::string& invalidation) {
  constexpr std::size_t most_unread = 1024;
  constexpr std::string_view everything = "p";
  forget_for_outage(invalidation, Instant::max());
  const std::lock_guard lock{mutex_};
  for (Inbox* inbox : inboxes_) {
    if (inbox->mail.size() == most_unread) inbox->mail.assign(1, std::string{everything});
    inbox->mail.push_back(invalidation);
    inbox->has_mail = true;
  }
}

std::vector<std::string> NearCacheGroup::collect(Inbox& inbox) {
  const std::lock_guard lock{mutex_};
  inbox.has_mail = false;
  return std::exchange(inbox.mail, {});
}

void NearCacheGroup::keep_for_outage(std::string_view key, Kept kept, std::size_t bytes) {
  const std::lock_guard lock{mutex_};
  for_outage_.store(key, std::move(kept), bytes);
}

std::any NearCacheGroup::find_for_outage(std::string_view key) {
  const std::lock_guard lock{mutex_};
  const Kept* found = for_outage_.find(key);
  return found ? found->value : std::any{};
}

void NearCacheGroup::forget_for_outage(std::string_view invalidation, Instant announced) {
  const std::lock_guard lock{mutex_};
  if (!invalidation.starts_with('k'))
    return for_outage_.erase_prefix(invalidation.starts_with('p') ? invalidation.substr(1) : "");
  const Kept* kept = for_outage_.find(invalidation.substr(1));
  if (kept && announced >= kept->ignores_announcements_until) for_outage_.erase(invalidation.substr(1));
}

}  // namespace sluice::redis
