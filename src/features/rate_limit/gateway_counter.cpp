#include "features/rate_limit/gateway_counter.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Duration heartbeat_interval{1000};
constexpr Duration heartbeat_lifetime{5000};
// After an outage the other gateways need time to send a heartbeat, so a lower count is accepted only if it repeats.
constexpr int heartbeats_before_lowering = 3;

const RedisScript& heartbeat_script() {
  static const RedisScript script{
#include "features/rate_limit/heartbeat.lua.inc"
  };
  return script;
}

}  // namespace

const std::string& GatewayCounter::own_name() {
  static const std::string name = to_hex(random_bytes(8));
  return name;
}

Task<> GatewayCounter::send_heartbeats(Loop& loop, Redis& redis) {
  RedisWords keys;
  keys.add(redis.prefix() + "gateways:1");
  RedisWords arguments;
  arguments.add(own_name()).add(heartbeat_lifetime.count());
  while (true) {
    co_await turns_.wait_for_turn(loop, heartbeat_interval);
    const RedisResult result = co_await redis.run(heartbeat_script(), keys, arguments);
    if (result.ok()) record(result.value().integer());
  }
}

void GatewayCounter::record(std::int64_t seen) {
  if (seen < gateways_ && ++lower_counts_ < heartbeats_before_lowering) return;
  gateways_ = std::max<std::int64_t>(1, seen);
  lower_counts_ = 0;
}

}  // namespace sluice::features::rate_limit
