#pragma once

#include <atomic>

#include "features/admin/gateway_status.hpp"
#include "features/admin/traffic.hpp"
#include "sluice/net/periodic_job.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::admin {

inline constexpr Duration report_interval{2000};
inline constexpr std::int64_t history_seconds = 24 * 3600;

// The key of one hour's traffic. An empty id stands for the sum of all gateways.
std::string traffic_key(const Redis& redis, std::string_view id, std::int64_t time);

// Writes this gateway's status and traffic to Redis. Each worker of each configuration has one, and those of the newest
// configuration take turns.
class FleetReporter {
 public:
  struct Shared {
    explicit Shared(Metrics& metrics) : traffic(metrics) {}

    Traffic traffic;
    PeriodicJob job;
    std::atomic<const GatewayStatus*> newest = nullptr;
  };

  FleetReporter(Worker& worker, std::shared_ptr<Redis> redis, std::shared_ptr<const GatewayStatus> status,
                std::shared_ptr<Shared> shared);
  ~FleetReporter();

 private:
  Task<> run();

  Worker& worker_;
  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::shared_ptr<const GatewayStatus> status_;
  std::shared_ptr<Shared> shared_;
  nlohmann::json last_report_;
  Task<> task_;
};

}  // namespace sluice::features::admin
