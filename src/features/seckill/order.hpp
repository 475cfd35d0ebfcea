#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/redis/redis.hpp"

namespace sluice::features::seckill {

// A confirmed order, or the notice that one has been refunded.
struct Order {
  // Parses an entry of a sale's order stream.
  static Order parse(RedisValue entry);
  nlohmann::json describe(std::string_view sale) const;
  // The id of the webhook's message, by which a receiver tells a refund from a repeat of the order.
  std::string message_id() const { return refunded ? token + "-refund" : token; }

  std::string stream_id;
  std::string token;
  std::string user;
  std::int64_t quantity = 0;
  std::int64_t confirmed_at = 0;  // Unix seconds
  bool uncertain = false;
  std::string items;  // This is a JSON object, or is empty if the sale has no items.
  bool refunded = false;
};

}  // namespace sluice::features::seckill
