// No unit is sold twice, and no acknowledged win or link is lost, when Redis or its disk is in trouble.
#include <csignal>

#include "support/buyers.hpp"
#include "support/faulty_disk.hpp"
#include "support/load.hpp"
#include "support/redis_cluster.hpp"
#include "support/redis_sentinels.hpp"

namespace sluice::test {
namespace {

const GatewayOptions two_workers{.main = "worker_processes 2;"};

// Lets the sale sell out, so that every lost win would be sold again.
void sell_out(Buyers& buyers, const Gateway& gateway) {
  int stock = 0;
  ASSERT_TRUE(eventually([&] {
    const Response sale = gateway.admin("GET", "sales/drop");
    if (sale.status != 200) return false;
    stock = std::stoi(sale.json("/data/held")) + 100;
    return gateway.admin("PUT", "sales/drop", fmt::format(R"({{"total":{}}})", stock)).status == 200;
  }));
  ASSERT_TRUE(eventually([&] { return buyers.refusals() > 20; }));
  EXPECT_THAT(buyers.lost(gateway), IsEmpty());
  EXPECT_LE(buyers.wins(), stock);
}

class DrillWithSentinels : public TestWithParam<int> {
 protected:
  DrillWithSentinels() { put_sale(first_, R"({"total":1000000})"); }

  RedisSentinels redis_{"", GetParam()};
  Gateway first_{redis_.block(""), buyer_routes, two_workers};
  Gateway second_{redis_.block(""), buyer_routes};
};
INSTANTIATE_TEST_SUITE_P(Replicas, DrillWithSentinels, Values(1, 2), PrintToStringParamName());

TEST_P(DrillWithSentinels, APlannedFailoverLosesNothing) {
  Buyers buyers{{&first_, &second_}};
  ASSERT_TRUE(buyers.win(200));
  redis_.fail_over();
  EXPECT_TRUE(first_.logs_error("has moved from " + redis_.primary.address()));
  EXPECT_TRUE(second_.logs_error("has moved from"));
  ASSERT_TRUE(buyers.win(200));
  sell_out(buyers, first_);
}

TEST_P(DrillWithSentinels, APrimaryThatDiesAheadOfItsReplicaIsReplacedAndLosesNothing) {
  Buyers buyers{{&first_, &second_}};
  ASSERT_TRUE(buyers.win(200));
  // The replicas cannot log in again, so whatever the primary takes from here on dies with it.
  redis_.primary.command({"ACL", "SETUSER", "default", "-psync", "-sync"});
  redis_.primary.command({"CLIENT", "KILL", "TYPE", "replica"});
  std::ignore = buyers.win(50, 1s);
  redis_.primary.kill();
  ASSERT_TRUE(first_.logs_error("has moved from"));
  ASSERT_TRUE(buyers.win(200));
  sell_out(buyers, first_);
}

TEST_P(DrillWithSentinels, AReplicaThatIsDownHoldsUpWinsOnlyForAWhile) {
  Buyers buyers{{&first_, &second_}};
  ASSERT_TRUE(buyers.win(50));
  GetParam() == 1 ? redis_.replica.kill() : redis_.replica.freeze();
  EXPECT_TRUE(first_.logs_error("no longer awaited"));
  ASSERT_TRUE(buyers.win(200));
  EXPECT_THAT(buyers.lost(first_), IsEmpty());
}

TEST(Drill, AClusterReplicaThatTakesOverByForceLosesNothing) {
  RedisCluster redis;
  redis.synchronise();
  const Gateway gateway{redis.block(), buyer_routes, two_workers};
  put_sale(gateway, R"({"total":1000000})");
  Buyers buyers{{&gateway}};
  ASSERT_TRUE(buyers.win(200));
  redis.nodes[3 + RedisCluster::first_owner(redis.slot_of("drop"))].command({"CLUSTER", "FAILOVER", "TAKEOVER"});
  EXPECT_TRUE(gateway.logs_error("has moved from"));
  ASSERT_TRUE(buyers.win(200));
  sell_out(buyers, gateway);
}

class DrillOnThePrivateServer : public Test {
 protected:
  DrillOnThePrivateServer() { put_sale(gateway_, R"({"total":1000000})"); }

  void kill_redis() {
    const std::string info = run({"redis-cli", "-s", gateway_.path("data/redis.sock"), "INFO", "server"}).out;
    ::kill(std::stoi(info.substr(info.find("process_id:") + 11)), SIGKILL);
  }

  FaultyDisk disk_;
  Backend backend_{replies({.body = noise(100 * KiB)})};
  Gateway gateway_{backend_.upstream() + "redis_private_max_memory 32m; rate_limit_zone all key=all rate=1000000/s;",
                   buyer_routes + R"(location = /health { health; }
                       location /pages { cache key=$request_uri ttl=1h; proxy_pass http://backend; })",
                   {.process = disk_.for_gateway()}};
};

TEST_F(DrillOnThePrivateServer, ASlowDiskAndAKillLoseNothing) {
  disk_.begin("slow");
  Buyers buyers{{&gateway_}, 32};
  // Fewer than 60 syncs fit in the time that this is given.
  ASSERT_TRUE(buyers.win(150, 18s));
  kill_redis();
  disk_.end("slow");
  ASSERT_TRUE(buyers.win(100));
  sell_out(buyers, gateway_);
}

TEST_F(DrillOnThePrivateServer, AFullDiskIsSeenAndLosesNothing) {
  Buyers buyers{{&gateway_}};
  ASSERT_TRUE(buyers.win(50));
  disk_.begin("full");
  ASSERT_TRUE(eventually([&] { return buyers.failures() > 50; }));
  buyers.stop();
  kill_redis();
  disk_.end("full");
  EXPECT_THAT(buyers.lost(gateway_), IsEmpty());
  EXPECT_TRUE(gateway_.logs_error("cannot write to its disk"));
}

TEST_F(DrillOnThePrivateServer, ACrawlerCostsNoClaim) {
  Buyers buyers{{&gateway_}};
  Load crawler{{gateway_.port()}, {.request = [](int n) { return Request{.target = fmt::format("/pages?{}", n)}; }}};
  ASSERT_TRUE(crawler.advances(1000));
  EXPECT_THAT(crawler.stop(), ElementsAre(Key(200)));
  EXPECT_EQ(buyers.failures(), 0);
  sell_out(buyers, gateway_);
}

TEST(Drill, AGatewayThatStartsAfterAReplicaLostItsLinkStillAwaitsIt) {
  RedisSentinels redis;
  Gateway gateway{redis.block(), sale_routes};
  put_sale(gateway, R"({"total":3})");
  ASSERT_TRUE(eventually([&] {
    const RedisReply replicas = redis.sentinels[0].command({"SENTINEL", "replicas", "shop"});
    return Value(replicas.items.at(0).items, Contains(Field(&RedisReply::text, std::to_string(redis.primary.port()))));
  }));
  redis.replica.command({"CONFIG", "SET", "masterauth", "wrong"});
  redis.primary.command({"CLIENT", "KILL", "TYPE", "replica"});
  EXPECT_EQ(gateway.stop(), 0);
  gateway.start();
  EXPECT_EQ(claim(gateway, "ann").status, 503);
  EXPECT_TRUE(gateway.logs_error("too few replicas"));
}

}  // namespace
}  // namespace sluice::test
