#pragma once

#include <atomic>
#include <memory>

#include "redis/alerts.hpp"
#include "redis/disk_sync.hpp"
#include "redis/outage_log.hpp"
#include "redis/settings.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::redis {

// The settings, alerts and metrics that all workers' clients for one `redis` block share.
struct Deployment {
  Deployment(Settings given, Metrics& metrics, std::shared_ptr<DiskSync> sync = nullptr);

  std::string subject() const { return "redis \"" + settings.name + '"'; }
  void alert_full() const;
  void alert_failing_disk() const;
  void alert_too_few_replicas() const;

  const Settings settings;
  const std::shared_ptr<DiskSync> disk;  // This is null except for the private server.
  const std::shared_ptr<OutageLog> outages = std::make_shared<OutageLog>();
  mutable Alerts alerts{subject()};
  std::atomic<bool> holds_durable_data{false};  // This is true if the Redis holds sales or short links.
  std::atomic<bool> holds_more_than_pages{false};
  const std::shared_ptr<Counter> calls;
  const std::shared_ptr<Counter> failures;
  const std::shared_ptr<Histogram> times;
};

}  // namespace sluice::redis
