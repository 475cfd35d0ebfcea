#pragma once

#include <map>
#include <memory>

#include <nlohmann/json_fwd.hpp>

#include "redis/opening.hpp"
#include "redis/outage_log.hpp"
#include "redis/turnstile.hpp"
#include "sluice/metrics.hpp"

namespace sluice::redis {

// What the workers' clients for one `redis` block have in common.
struct Deployment {
  Deployment(Settings given, Metrics& metrics);

  std::string subject() const { return "redis \"" + settings.name + '"'; }

  const Settings settings;
  const std::shared_ptr<OutageLog> outages = std::make_shared<OutageLog>();
  const std::shared_ptr<Counter> calls;
  const std::shared_ptr<Counter> failures;
  const std::shared_ptr<Histogram> times;
};

// What every topology does alike.
class Client : public Redis {
 public:
  static std::shared_ptr<Client> make(Loop& loop, const std::shared_ptr<const Deployment>& deployment);

  Task<RedisResult> call(const RedisWords& command, std::string_view key) final;
  Task<RedisResult> run(const RedisScript& script, const RedisWords& keys, const RedisWords& args) final;
  Task<RedisResult> run_replicated(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                   std::int64_t replicas) final;
  const std::string& prefix() const final { return settings().prefix; }

  const Deployment& deployment() const { return *deployment_; }
  const Settings& settings() const { return deployment_->settings; }

  // A connection of the caller's own, to the key's server. Any server hears what the deployment publishes.
  virtual Task<Opened> open_apart(std::optional<std::string_view> key) = 0;
  virtual void report(nlohmann::json& status) const = 0;

 protected:
  Client(Loop& loop, std::shared_ptr<const Deployment> deployment) : loop_(loop), deployment_(std::move(deployment)) {}

  Loop& loop() const { return loop_; }

 private:
  static constexpr std::size_t most_waits = 64;

  // Takes the command to the server that should run it.
  virtual Task<RedisResult> route(const RedisWords& command, std::string_view key) = 0;

  Loop& loop_;
  std::shared_ptr<const Deployment> deployment_;
  std::multimap<int, Stream> spare_for_waits_;  // by shard
  Turnstile waits_{loop_, most_waits};
};

}  // namespace sluice::redis
