#include "redis/server_info.hpp"

#include <gtest/gtest.h>

namespace sluice::redis {
namespace {

TEST(ServerInfo, CountsOnlyReplicasThatAreInStepAndHeardFrom) {
  const ServerInfo info = ServerInfo::parse(
      "# Replication\r\nrole:master\r\nconnected_slaves:3\r\nslave0:ip=::1,port=1,state=online,offset=9,lag=1\r\n"
      "slave1:ip=::1,port=2,state=online,offset=2,lag=8\r\nslave2:ip=::1,port=3,state=wait_bgsave,offset=0,lag=0\r\n"
      "slave_expires_tracked_keys:0\r\n");
  EXPECT_EQ(info.replicas, 1);
  EXPECT_FALSE(info.is_replica);
}

TEST(ServerInfo, IsFullOnlyIfItCannotEvict) {
  EXPECT_TRUE(ServerInfo::parse("used_memory:11\r\nmaxmemory:10\r\nmaxmemory_policy:noeviction\r\n").is_full);
  EXPECT_FALSE(ServerInfo::parse("used_memory:11\r\nmaxmemory:10\r\nmaxmemory_policy:allkeys-lru\r\n").is_full);
  EXPECT_FALSE(ServerInfo::parse("used_memory:11\r\nmaxmemory:0\r\nmaxmemory_policy:noeviction\r\n").is_full);
}

}  // namespace
}  // namespace sluice::redis
