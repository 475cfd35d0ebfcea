#pragma once

#include "sluice/redis/redis.hpp"

namespace sluice::features::cache {

const RedisScript& lock_script();
const RedisScript& store_script();
const RedisScript& drop_script();

}  // namespace sluice::features::cache
