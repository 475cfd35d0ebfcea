#include "redis/deployment.hpp"

namespace sluice::redis {
namespace {

constexpr Metric calls_metric{"sluice_redis_calls_total", "redis_calls", "Commands and scripts asked of Redis."};
constexpr Metric failures_metric{"sluice_redis_failures_total", "redis_failures",
                                 "Calls to Redis that got an error or no reply."};
constexpr Metric times_metric{"sluice_redis_duration_seconds", "", "Time that calls which were sent to Redis took."};

}  // namespace

Deployment::Deployment(Settings given, Metrics& metrics, std::shared_ptr<DiskSync> sync)
    : settings(std::move(given)),
      disk(std::move(sync)),
      calls(metrics.series(calls_metric, {{"redis", settings.name}})),
      failures(metrics.series(failures_metric, {{"redis", settings.name}})),
      times(metrics.histogram(times_metric, {{"redis", settings.name}})) {}

void Deployment::alert_full() const { alerts.raise(Level::error, "is full, and refuses to store more"); }

void Deployment::alert_failing_disk() const {
  alerts.raise(Level::error, "cannot write to its disk, and refuses to store more");
}

void Deployment::alert_too_few_replicas() const {
  alerts.raise(Level::error, "has too few replicas that answer, so wins and links are not acknowledged");
}

}  // namespace sluice::redis
