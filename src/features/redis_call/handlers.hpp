#pragma once

#include "sluice/pipeline/route_builder.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::redis_call {

// A parsed `redis_script` or `redis_guard` directive, independent of the Redis that runs it.
struct Script {
  Script(const Directive& directive, Loader& loader);

  const Directive& source;
  RedisScript code;
  std::vector<Template> keys;
  std::vector<Template> arguments;
  std::optional<int> refusal_status;  // Only a guard has a refusal status.
};

RouteBuilder::HandlerPtr make_command(const Directive& directive, RouteBuilder& route);
RouteBuilder::HandlerPtr make_script_call(std::shared_ptr<const Script> script, RouteBuilder& route);

}  // namespace sluice::features::redis_call
