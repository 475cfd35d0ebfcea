#include "redis/client.hpp"

#include "redis/cluster_client.hpp"
#include "redis/primary_client.hpp"

namespace sluice::redis {
namespace {

RedisWords script_call(std::string_view command, std::string_view script, const RedisWords& keys,
                       const RedisWords& args) {
  RedisWords words{command, script};
  words.add(static_cast<std::int64_t>(keys.size())).add_all(keys).add_all(args);
  return words;
}

}  // namespace

std::shared_ptr<Client> Client::make(Loop& loop, const std::shared_ptr<const Deployment>& deployment) {
  if (deployment->settings.topology == Settings::Topology::cluster) {
    return std::make_shared<ClusterClient>(loop, deployment);
  }
  return std::make_shared<PrimaryClient>(loop, deployment);
}

Task<RedisResult> Client::call(const RedisWords& command, std::string_view key) { return send(command, key, nullptr); }

Task<RedisResult> Client::send(const RedisWords& command, std::string_view key, Durability* durability) {
  deployment_->calls->add();
  const Instant started = Clock::now();
  RedisResult result = co_await route(command, key, durability);
  if (result.outcome() != RedisResult::Outcome::not_sent) deployment_->times->add(Clock::now() - started);
  if (result.ok() || result.is_error("NOSCRIPT")) co_return result;
  deployment_->failures->add();
  if (result.is_error("OOM")) deployment_->alert_full();
  if (result.is_error("MISCONF")) deployment_->alert_failing_disk();
  co_return result;
}

Task<RedisResult> Client::run(const RedisScript& script, const RedisWords& keys, const RedisWords& args) {
  return send_script(script, keys, args, nullptr);
}

Task<RedisResult> Client::run_durably(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                      Durability& durability) {
  return send_script(script, keys, args, &durability);
}

Task<RedisResult> Client::send_script(const RedisScript& script, const RedisWords& keys, const RedisWords& args,
                                      Durability* durability) {
  const std::string_view key = keys.size() > 0 ? keys[0] : "";
  RedisWords command = script_call("EVALSHA", script.digest(), keys, args);
  RedisResult result = co_await send(command, key, durability);
  if (!result.is_error("NOSCRIPT")) co_return result;
  // EVAL also loads the script, on whichever server runs it.
  command = script_call("EVAL", script.source(), keys, args);
  result = co_await send(command, key, durability);
  co_return result;
}

}  // namespace sluice::redis
