#pragma once

#include <deque>

#include "support/redis_server.hpp"

namespace sluice::test {

/// A primary called "shop", its replica, and three sentinels that know of each other and of both.
class RedisSentinels {
 public:
  /// With a password for the sentinels only.
  explicit RedisSentinels(const std::string& password = "", int replicas = 1);

  std::string block(std::string_view settings = "timeout 2s;") const;
  /// Waits until the replica holds all that the primary does.
  void synchronise() const;

  /// Asks for a planned failover, and waits until every sentinel names the new primary.
  void fail_over() const;

  RedisServer primary;
  RedisServer replica;
  std::deque<RedisServer> more_replicas;
  std::deque<RedisServer> sentinels;

 private:
  TempDir folder_;
};

}  // namespace sluice::test
