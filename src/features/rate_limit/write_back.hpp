#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "features/rate_limit/local_store.hpp"
#include "features/rate_limit/redis_store.hpp"

namespace sluice::features::rate_limit {

// Adds the usage that was admitted locally during an outage to the counts in Redis, once Redis is back.
class WriteBack {
 public:
  // Every store that the process has watched. The list survives reloads, so a reload during an outage loses no usage.
  struct Watched {
    std::mutex mutex;
    std::set<std::weak_ptr<LocalStore>, std::owner_less<>> stores;
  };

  WriteBack(Loop& loop, RedisStore& redis, Watched& ever_watched);

  // Registers a store that may have unreported usage.
  void watch(const std::shared_ptr<LocalStore>& store);

 private:
  Task<> run();
  Task<bool> report_some(LocalStore& store);

  Loop& loop_;
  RedisStore& redis_;
  Watched& ever_watched_;
  std::set<std::shared_ptr<LocalStore>> stores_;
  Task<> task_;
};

}  // namespace sluice::features::rate_limit
