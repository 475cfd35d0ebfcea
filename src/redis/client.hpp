#pragma once

#include <map>
#include <memory>

#include <nlohmann/json_fwd.hpp>

#include "redis/deployment.hpp"
#include "redis/handshake.hpp"
#include "redis/outage_log.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::redis {

// The base class of the clients for each topology. It handles scripts and metrics, and leaves routing to subclasses.
class Client : public Redis {
 public:
  static std::shared_ptr<Client> make(Loop& loop, const std::shared_ptr<const Deployment>& deployment);

  Task<RedisResult> call(const RedisWords& command, std::string_view key) final;
  Task<RedisResult> run(const RedisScript& script, const RedisWords& keys, const RedisWords& args) final;
  Task<RedisResult> run_durably(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                Durability& durability) final;
  const std::string& prefix() const final { return settings().prefix; }

  const Deployment& deployment() const { return *deployment_; }
  const Settings& settings() const { return deployment_->settings; }

  // Opens a connection for the caller's sole use. It may go to any server, since all receive published messages.
  virtual Task<ConnectResult> open_dedicated() = 0;
  // This number changes whenever a dedicated connection may lead to a server that is no longer the primary.
  virtual std::uint64_t primary_changes() const { return 0; }
  virtual void report(nlohmann::json& status) const = 0;

 protected:
  Client(Loop& loop, std::shared_ptr<const Deployment> deployment) : loop_(loop), deployment_(std::move(deployment)) {}

  Loop& loop() const { return loop_; }

 private:
  Task<RedisResult> send(const RedisWords& command, std::string_view key, Durability* durability);
  Task<RedisResult> send_script(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                Durability* durability);
  // Sends the command to the server that should run it.
  virtual Task<RedisResult> route(const RedisWords& command, std::string_view key, Durability* durability) = 0;

  Loop& loop_;
  std::shared_ptr<const Deployment> deployment_;
};

}  // namespace sluice::redis
