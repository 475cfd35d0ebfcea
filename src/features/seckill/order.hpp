#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/redis/redis.hpp"

namespace sluice::features::seckill {

// A confirmed order.
struct Order {
  // Parses an entry of a sale's order stream.
  static Order parse(RedisValue entry);
  nlohmann::json describe(std::string_view sale) const;

  std::string stream_id;
  std::string token;
  std::string user;
  std::int64_t quantity = 0;
  std::int64_t confirmed_at = 0;  // Unix seconds
  bool uncertain = false;
};

}  // namespace sluice::features::seckill
