#pragma once

#include <string>

#include "sluice/redis/redis.hpp"

namespace sluice::features::admin {

// The names of the Redis keys are format 1.
inline std::string admin_key(const Redis& redis, std::string_view name) {
  return redis.prefix() + "admin:1:" + std::string{name};
}

// Sends a command whose second word is its key.
inline Task<RedisResult> send(Redis& redis, RedisWords command) {
  RedisResult result = co_await redis.call(command, command[1]);
  co_return result;
}

}  // namespace sluice::features::admin
