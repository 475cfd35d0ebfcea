#pragma once

#include "sluice/pipeline/exchange.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::redis_call {

// `source` is where to look for the mistake.
Verdict fail(const RedisResult& result, std::string source, Exchange& exchange);
Verdict respond_with(RedisValue value, Exchange& exchange);

}  // namespace sluice::features::redis_call
