#pragma once

#include <atomic>
#include <memory>

#include "sluice/base/metrics.hpp"
#include "sluice/net/periodic_job.hpp"

namespace sluice::features::shortlink {

// The settings and counters that all workers share for the links in one Redis.
struct SharedState {
  SharedState(Metrics& metrics, Duration retention);
  ~SharedState();

  void adjust_active(std::int64_t change);

  const Duration keep_expired;
  const std::shared_ptr<Counter> clicks;
  const std::shared_ptr<Counter> bot_clicks;
  const std::shared_ptr<Counter> lost_clicks;
  const std::shared_ptr<Counter> created;
  const std::shared_ptr<Counter> active_gauge;
  std::atomic<std::int64_t> active{0};  // This Redis contributes this much to the gauge.
  PeriodicJob sweep_job;
};

}  // namespace sluice::features::shortlink
