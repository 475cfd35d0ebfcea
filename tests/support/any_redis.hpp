#pragma once

#include <optional>

#include <gtest/gtest.h>

#include "support/redis_cluster.hpp"

namespace sluice::test {

/// For suites that run on one server and on Cluster. Instantiate with SLUICE_ON_ANY_REDIS.
class AnyRedis : public testing::TestWithParam<std::string> {
 protected:
  AnyRedis() {
    if (GetParam() == "cluster") {
      cluster_.emplace(std::vector<std::string>{}, RedisCluster::Shape::without_replicas);
    } else {
      alone_.emplace();
    }
  }

  std::string block(std::string_view settings = "timeout 10s;") const {
    return cluster_ ? cluster_->block(settings) : alone_->block(settings);
  }

  std::vector<RedisServer*> primaries() {
    if (alone_) return {&*alone_};
    return {&cluster_->nodes[0], &cluster_->nodes[1], &cluster_->nodes[2]};
  }

  std::vector<std::string> keys() {
    std::vector<std::string> all;
    for (const RedisServer* server : primaries()) std::ranges::copy(server->keys(), std::back_inserter(all));
    return all;
  }

  long long calls(std::string_view command) {
    long long total = 0;
    for (const RedisServer* server : primaries()) total += server->calls(command);
    return total;
  }

 private:
  std::optional<RedisServer> alone_;
  std::optional<RedisCluster> cluster_;
};

#define SLUICE_ON_ANY_REDIS(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::Values("standalone", "cluster"), \
                           [](const auto& test) { return test.param; })

}  // namespace sluice::test
