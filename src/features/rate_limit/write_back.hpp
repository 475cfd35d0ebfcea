#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "features/rate_limit/local_store.hpp"
#include "features/rate_limit/redis_store.hpp"

namespace sluice::features::rate_limit {

// Adds the usage that was admitted locally during an outage to the counts in Redis, once Redis is back.
class WriteBack {
 public:
  struct Policies {
    Policy whole;  // Redis counts with this policy.
    Policy share;  // The local store counts with this policy.
  };

  // Every store that the process has watched. The list survives reloads, so a reload during an outage loses no usage.
  struct Watched {
    std::mutex mutex;
    std::map<std::weak_ptr<LocalStore>, Policies, std::owner_less<>> stores;
  };

  WriteBack(Loop& loop, RedisStore& redis, Watched& ever_watched);

  // Registers a store that may have unreported usage.
  void watch(const std::shared_ptr<LocalStore>& store, const Policies& policies);

 private:
  Task<> run();
  Task<bool> report_some(LocalStore& store, const Policies& policies);

  Loop& loop_;
  RedisStore& redis_;
  Watched& ever_watched_;
  std::map<std::shared_ptr<LocalStore>, Policies> stores_;
  Task<> task_;
};

}  // namespace sluice::features::rate_limit
