#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "features/rate_limit/check.hpp"
#include "features/rate_limit/redis_store.hpp"
#include "sluice/base/log.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::features::rate_limit {

// Adds to the history in Redis what was not counted there. While Redis is away, it keeps a sum for each key and day.
class UsageRecorder {
 public:
  UsageRecorder(Loop& loop, RedisStore& store) : store_(store), timer_(loop, [this] { retry(); }) {}
  ~UsageRecorder();

  void add(const HistoryPlace& place, std::int64_t amount);
  // Sends as much as Redis should get at once. Returns false if nothing could be sent.
  bool flush() { return send_some(unsent_.size()) > 0; }

 private:
  struct Sum {
    std::int64_t amount = 0;
    std::int64_t ttl_ms = 0;
  };

  bool try_send(const HistoryPlace& place, std::int64_t amount);
  void retry();
  std::size_t send_some(std::size_t most_examined);

  RedisStore& store_;
  std::map<std::pair<std::string, std::string>, Sum> unsent_;  // The map's key is the Redis key and the day.
  decltype(unsent_)::iterator next_ = unsent_.end();
  LogThrottle complaints_;
  Timer timer_;
};

}  // namespace sluice::features::rate_limit
