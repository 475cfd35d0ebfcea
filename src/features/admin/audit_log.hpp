#pragma once

#include <deque>

#include <nlohmann/json_fwd.hpp>

#include "sluice/net/loop.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::admin {

// One worker's access to the log of changes. An entry that Redis does not take waits in memory, and is sent again.
class AuditLog {
 public:
  AuditLog(Loop& loop, std::shared_ptr<Redis> redis) : loop_(loop), redis_(std::move(redis)) {}
  ~AuditLog();

  // Adds the time. The task ends after the first attempt, and cancelling it loses nothing.
  Task<> add(nlohmann::json entry);
  Task<Verdict> list(AdminCall& call);

 private:
  struct Entry {
    std::int64_t microseconds;
    std::string text;
  };

  Task<> write_waiting();
  Task<> retry();

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::deque<Entry> waiting_;
  Task<> retrying_;
};

}  // namespace sluice::features::admin
