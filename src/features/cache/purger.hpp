#pragma once

#include <filesystem>

#include "features/cache/redis_keys.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/base/task.hpp"
#include "sluice/base/text.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::cache {

// Removes keys from Redis and from every near cache, and retries when Redis fails. Each worker has its own purger.
class Purger {
 public:
  using Count = std::optional<std::int64_t>;  // This is the number of keys removed, and is absent if Redis failed.

  struct PendingReport {
    std::shared_ptr<Counter> gauge;
    std::filesystem::path marker_file;  // This file exists if a gateway stopped with invalidations still pending.
  };

  Purger(Loop& loop, Redis& redis, NearCache& near, PendingReport report);
  ~Purger();

  // Purges the key with this name. A purge that fails or is cancelled is retried until it succeeds.
  Task<Count> purge(std::string key);
  Task<Count> purge_prefix(std::string prefix);
  // Queues a purge that is retried in the background until it succeeds.
  void queue_retry(const std::string& key);

  // Whether a purge of the key is pending, so that Redis may still hold an outdated entry.
  bool is_pending(std::string_view key) const {
    return !pending_.empty() && (pending_.contains(key) || pending_.contains(""));
  }

 private:
  Task<Count> purge_once(std::string key);
  Task<Count> purge_matches(std::string server, std::size_t partition, std::string start, RedisWords arguments);
  Task<> retry_pending();

  Loop& loop_;
  Redis& redis_;
  NearCache& near_;
  RedisKeys keys_;
  std::shared_ptr<Counter> gauge_;
  std::filesystem::path marker_file_;

  // Maps each key to the sequence number of its latest pending purge. The empty key stands for all keys.
  StringMap<std::uint64_t> pending_;
  std::size_t pending_bytes_ = 0;
  std::uint64_t last_sequence_ = 0;
  Task<> retrying_;
};

}  // namespace sluice::features::cache
