#include "features/rate_limit/fleet.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Duration beat{1000};
constexpr Duration lapses_after{5000};
// After an outage the others need a moment to announce themselves again, so a lower count must repeat.
constexpr int beats_before_lowering = 3;

const RedisScript& presence() {
  static const RedisScript script{
#include "features/rate_limit/presence.lua.inc"
  };
  return script;
}

}  // namespace

const std::string& Fleet::own_name() {
  static const std::string name = to_hex(random_bytes(8));
  return name;
}

Task<> Fleet::keep_count(Loop& loop, Redis& redis) {
  RedisWords keys;
  keys.add(redis.prefix() + "gateways:1");
  RedisWords arguments;
  arguments.add(own_name()).add(lapses_after.count());
  while (true) {
    co_await turns_.wait_for_turn(loop, beat);
    const RedisResult result = co_await redis.run(presence(), keys, arguments);
    if (result.ok()) record(result.value().integer());
  }
}

void Fleet::record(std::int64_t seen) {
  if (seen < gateways_ && ++lower_counts_ < beats_before_lowering) return;
  gateways_ = std::max<std::int64_t>(1, seen);
  lower_counts_ = 0;
}

}  // namespace sluice::features::rate_limit
