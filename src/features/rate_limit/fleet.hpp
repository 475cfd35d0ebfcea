#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "sluice/net/periodic_job.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::rate_limit {

// What this process knows of the gateways that share one Redis.
class Fleet {
 public:
  std::int64_t gateways() const { return gateways_; }

  // Announces this gateway once a second, and counts the others. Every worker runs it, and they take turns.
  Task<> keep_count(Loop& loop, Redis& redis);

  // Names this process among the gateways.
  static const std::string& own_name();

 private:
  void record(std::int64_t seen);

  std::atomic<std::int64_t> gateways_{1};
  std::atomic<int> lower_counts_{0};
  PeriodicJob turns_;
};

}  // namespace sluice::features::rate_limit
