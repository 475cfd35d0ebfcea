#pragma once

#include <atomic>
#include <memory>

#include "redis/alerts.hpp"
#include "redis/disk_sync.hpp"
#include "redis/outage_log.hpp"
#include "redis/settings.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::redis {

// What the workers' clients for one `redis` block have in common.
struct Deployment {
  Deployment(Settings given, Metrics& metrics, std::shared_ptr<DiskSync> sync = nullptr);

  std::string subject() const { return "redis \"" + settings.name + '"'; }
  void note_full() const;
  void note_failing_disk() const;
  void note_too_few_replicas() const;

  const Settings settings;
  const std::shared_ptr<DiskSync> disk;  // only for the private server
  const std::shared_ptr<OutageLog> outages = std::make_shared<OutageLog>();
  mutable Alerts alerts{subject()};
  std::atomic<bool> holds_records{false};  // sales or links
  std::atomic<bool> holds_more_than_pages{false};
  const std::shared_ptr<Counter> calls;
  const std::shared_ptr<Counter> failures;
  const std::shared_ptr<Histogram> times;
};

}  // namespace sluice::redis
