#pragma once

#include "sluice/pipeline/exchange.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::redis_call {

// Fails the request for a failed call. `source` names the directive or script in the error log.
Verdict fail(const RedisResult& result, std::string source, Exchange& exchange);
Verdict respond_with(RedisValue value, Exchange& exchange);

}  // namespace sluice::features::redis_call
