#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "sluice/net/periodic_job.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::rate_limit {

// Counts the gateways that share one Redis.
class GatewayCounter {
 public:
  std::int64_t gateways() const { return gateways_; }

  // Sends a heartbeat once a second and updates the count. Every worker runs this task, and the workers take turns.
  Task<> send_heartbeats(Loop& loop, Redis& redis);

  // Returns the random name that identifies this process among the gateways.
  static const std::string& own_name();

 private:
  void record(std::int64_t seen);

  std::atomic<std::int64_t> gateways_{1};
  std::atomic<int> lower_counts_{0};
  PeriodicJob turns_;
};

}  // namespace sluice::features::rate_limit
