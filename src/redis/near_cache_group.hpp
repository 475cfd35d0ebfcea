#pragma once

#include <any>
#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "sluice/base/lru_cache.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::redis {

// What the workers' near caches of one topic share. Any thread may use it. An invalidation is "k" and a key, or "p"
// and a prefix.
class NearCacheGroup {
 public:
  struct Inbox {
    std::atomic<bool> has_mail{false};
    std::vector<std::string> mail;
  };

  struct Kept {
    std::any value;
    Instant ignores_announcements_until;
  };

  void join(Inbox& inbox);
  void leave(Inbox& inbox);
  // Carries an invalidation to every worker, without waiting for them or for Redis.
  void post(const std::string& invalidation);
  std::vector<std::string> collect(Inbox& inbox);

  void keep_for_outage(std::string_view key, Kept kept, std::size_t bytes);
  std::any find_for_outage(std::string_view key);
  void forget_for_outage(std::string_view invalidation, Instant announced);

 private:
  static constexpr std::size_t most_bytes_for_outage = 3 * 1024 * 1024;

  std::mutex mutex_;
  std::set<Inbox*> inboxes_;
  LruCache<Kept> for_outage_{most_bytes_for_outage};
};

}  // namespace sluice::redis
