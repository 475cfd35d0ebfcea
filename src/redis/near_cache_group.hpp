#pragma once

#include <any>
#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "redis/invalidation.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::redis {

// The state that all workers' near caches of one topic share. The class is thread-safe.
class NearCacheGroup {
 public:
  struct Inbox {
    std::atomic<bool> has_pending{false};
    std::vector<Invalidation> pending;
  };

  struct OutageEntry {
    std::any value;
    Instant ignores_announcements_until;
  };

  explicit NearCacheGroup(std::size_t outage_bytes) : for_outage_(outage_bytes) {}

  void join(Inbox& inbox);
  void leave(Inbox& inbox);
  // Queues an invalidation for every worker, without waiting for the workers or for Redis.
  void post(const Invalidation& invalidation);
  std::vector<Invalidation> collect(Inbox& inbox);

  void keep_for_outage(std::string_view key, OutageEntry kept, std::size_t bytes);
  std::any find_for_outage(std::string_view key);
  void forget_for_outage(const Invalidation& invalidation, Instant announced);

 private:
  std::mutex mutex_;
  std::set<Inbox*> inboxes_;
  LruCache<OutageEntry> for_outage_;
};

}  // namespace sluice::redis
