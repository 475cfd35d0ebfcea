#include "redis/client.hpp"

#include "redis/cluster_client.hpp"
#include "redis/primary_client.hpp"

namespace sluice::redis {
namespace {

constexpr Metric calls_metric{"sluice_redis_calls_total", "redis_calls", "Commands and scripts asked of Redis."};
constexpr Metric failures_metric{"sluice_redis_failures_total", "redis_failures",
                                 "Calls to Redis that got an error or no reply."};
constexpr Metric times_metric{"sluice_redis_duration_seconds", "", "Time that calls which were sent to Redis took."};

RedisWords script_call(std::string_view command, std::string_view script, const RedisWords& keys,
                       const RedisWords& args) {
  RedisWords words{command, script};
  words.add(static_cast<std::int64_t>(keys.size())).add_all(keys).add_all(args);
  return words;
}

}  // namespace

Deployment::Deployment(Settings given, Metrics& metrics)
    : settings(std::move(given)),
      calls(metrics.series(calls_metric, {{"redis", settings.name}})),
      failures(metrics.series(failures_metric, {{"redis", settings.name}})),
      times(metrics.histogram(times_metric, {{"redis", settings.name}})) {}

std::shared_ptr<Client> Client::make(Loop& loop, const std::shared_ptr<const Deployment>& deployment) {
  if (deployment->settings.topology == Settings::Topology::cluster) {
    return std::make_shared<ClusterClient>(loop, deployment);
  }
  return std::make_shared<PrimaryClient>(loop, deployment);
}

Task<RedisResult> Client::call(const RedisWords& command, std::string_view key) {
  deployment_->calls->add();
  const Instant started = Clock::now();
  RedisResult result = co_await route(command, key);
  if (result.outcome() != RedisResult::Outcome::not_sent) deployment_->times->add(Clock::now() - started);
  if (!result.ok() && !result.is_error("NOSCRIPT")) deployment_->failures->add();
  co_return result;
}

Task<RedisResult> Client::run(const RedisScript& script, const RedisWords& keys, const RedisWords& args) {
  const std::string_view key = keys.size() > 0 ? keys[0] : "";
  RedisWords command = script_call("EVALSHA", script.digest(), keys, args);
  RedisResult result = co_await call(command, key);
  if (!result.is_error("NOSCRIPT")) co_return result;
  // EVAL also loads the script, on whichever server runs it.
  command = script_call("EVAL", script.source(), keys, args);
  result = co_await call(command, key);
  co_return result;
}

}  // namespace sluice::redis
