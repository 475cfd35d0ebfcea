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

// WAIT blocks its connection, and speaks only of what that connection has seen.
Task<RedisResult> Client::run_replicated(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                         std::int64_t replicas) {
  using Outcome = RedisResult::Outcome;
  deployment_->calls->add();
  Turnstile::Pass pass{waits_, settings().timeout};
  const bool is_admitted = co_await pass.admission;
  if (!is_admitted || !available(keys[0])) {
    deployment_->failures->add();
    co_return RedisResult{Outcome::not_sent, "no connection is free to wait for replicas"};
  }
  const int shard = shard_of(keys[0]);
  Stream stream;
  if (auto spare = spare_for_waits_.extract(shard); spare && spare.mapped().peek() == Io::would_block) {
    stream = std::move(spare.mapped());
  } else {
    Opened opened = co_await open_apart(keys[0]);
    if (!opened.stream) co_return RedisResult{Outcome::not_sent, opened.failure};
    stream = std::move(opened.stream);
  }
  const RedisWords command = script_call("EVAL", script.source(), keys, args);
  RedisResult result = co_await ask(stream, command, settings().timeout);
  if (!result.ok()) co_return result;
  RedisWords wait{"WAIT"};
  wait.add(replicas).add(settings().timeout.count());
  const RedisResult reached = co_await ask(stream, wait, 2 * settings().timeout);
  if (!reached.ok() || reached.value().integer() < replicas) {
    // The connection goes, since its server may be one that has been replaced.
    deployment_->failures->add();
    co_return RedisResult{Outcome::unknown, "too few replicas answered in time"};
  }
  if (spare_for_waits_.size() == most_waits) spare_for_waits_.erase(spare_for_waits_.begin());
  spare_for_waits_.emplace(shard, std::move(stream));
  co_return result;
}

}  // namespace sluice::redis
