// TLS, Sentinel and Cluster, seen through a rate limit.

#include "support/certificates.hpp"
#include "support/harness.hpp"
#include "support/load.hpp"
#include "support/redis_cluster.hpp"
#include "support/redis_sentinels.hpp"

namespace sluice::test {
namespace {

/// Under /strict any failure of Redis is a 503, and the body is what is left of 100. Elsewhere, on_error=local.
const std::string zones = R"(access_log off;
    rate_limit_zone strict key=$arg_k rate=100/1h on_error=deny;
    rate_limit_zone z key=$arg_k rate=1000000/1h;)";
const std::string server = R"(location /strict { rate_limit strict; respond 200 $rate_limit_remaining; }
                              location / { rate_limit z; respond 200; })" +
                           observed;
const LoadOptions many_keys{.request = [](int n) { return Request{.target = fmt::format("/?k={}", n % 60)}; }};

std::string left(const Gateway& gateway, std::string_view key) {
  const Response response = gateway.get(fmt::format("/strict?k={}", key));
  return response.status == 200 ? response.body : std::to_string(response.status);
}

/// Waits until 30 new keys in a row, which a cluster spreads over its nodes, are counted in Redis.
bool recovers(const Gateway& gateway) {
  static int probes = 0;
  return eventually(
      [&] {
        for (int i = 0; i < 30; ++i) {
          if (left(gateway, fmt::format("probe{}", ++probes)) != "99") return false;
        }
        return true;
      },
      2 * patience);
}

class RedisTls : public Test {
 protected:
  std::string block(std::string_view host, std::string_view settings) const {
    return fmt::format("redis main {{ server {}:{}; timeout 5s; tls on; {} }}", host, port, settings) + zones;
  }

  Authority authority;
  Certificate own = authority.issue("localhost");
  std::string trusting = "tls_trusted_certificate " + authority.file() + ";";
  int port = free_port();
  RedisServer redis{{"--tls-port", std::to_string(port), "--tls-cert-file", own.file, "--tls-key-file", own.key,
                     "--tls-ca-cert-file", authority.file(), "--tls-auth-clients", "no"}};
};

TEST_F(RedisTls, CountsThroughAVerifiedConnection) {
  Gateway by_name{block("localhost", trusting), server};
  Gateway by_address{block("127.0.0.1", trusting + "tls_name localhost;"), server};
  in_parallel(20, [&](int role) {
    for (int n = 99; n > 79; --n)
      ASSERT_EQ(left(n % 2 == 0 ? by_name : by_address, std::to_string(role)), std::to_string(n));
  });
}

TEST_F(RedisTls, AnUnknownAuthorityOrAnotherNameIsRefusedUnlessVerificationIsOff) {
  for (const std::string& http : {block("localhost", ""), block("127.0.0.1", trusting)}) {
    Gateway gateway{http, server};
    EXPECT_EQ(left(gateway, "a"), "503");
    EXPECT_TRUE(gateway.logs_error("the certificate was refused"));
  }
  EXPECT_THAT(redis.keys(), IsEmpty());
  Gateway careless{block("127.0.0.1", "tls_verify off;"), server};
  EXPECT_EQ(left(careless, "a"), "99");
}

TEST_F(RedisTls, AClientCertificateIsPresented) {
  redis.command({"CONFIG", "SET", "tls-auth-clients", "yes"});
  const Certificate client = authority.issue("gateway");
  Gateway without{block("localhost", trusting), server};
  Gateway with{block("localhost",
                     trusting + fmt::format("tls_certificate {}; tls_certificate_key {};", client.file, client.key)),
               server};
  EXPECT_EQ(left(without, "a"), "503");
  EXPECT_EQ(left(with, "a"), "99");
}

TEST(Sentinel, IsAskedInTurnWithItsOwnPassword) {
  RedisSentinels redis{"for sentinels"};
  redis.sentinels[0].kill();
  redis.sentinels[1].command({"SENTINEL", "REMOVE", "shop"});
  Gateway gateway{redis.block("sentinel_password 'for sentinels'; timeout 5s;") + zones, server};
  EXPECT_EQ(left(gateway, "a"), "99");
  EXPECT_THAT(redis.primary.keys(), Contains(HasSubstr("{a}")));
}

TEST(Sentinel, IsNotBelievedWhenItNamesAReplica) {
  RedisSentinels redis;
  redis.sentinels[0].command({"SENTINEL", "REMOVE", "shop"});
  redis.sentinels[0].command({"SENTINEL", "MONITOR", "shop", "127.0.0.1", std::to_string(redis.replica.port()), "9"});
  Gateway gateway{redis.block() + zones, server};
  EXPECT_EQ(left(gateway, "a"), "99");
}

TEST(Sentinel, ADemotedPrimaryLeadsToTheNewOneUnseen) {
  RedisSentinels redis;
  Gateway gateway{redis.block() + zones, server};
  EXPECT_EQ(left(gateway, "a"), "99");
  redis.synchronise();
  // The first sentinel goes on naming the old primary, so only READONLY can tell the gateway.
  redis.sentinels[2].kill();
  redis.sentinels[1].command({"SENTINEL", "REMOVE", "shop"});
  redis.replica.command({"REPLICAOF", "NO", "ONE"});
  redis.primary.command({"REPLICAOF", "127.0.0.1", std::to_string(redis.replica.port())});
  redis.sentinels[1].command({"SENTINEL", "MONITOR", "shop", "127.0.0.1", std::to_string(redis.replica.port()), "9"});
  EXPECT_EQ(left(gateway, "a"), "98");
}

TEST(Sentinel, AFailoverUnderLoadOnTwoGateways) {
  RedisSentinels redis;
  Gateway first{redis.block() + zones, server};
  Gateway second{redis.block() + zones, server};
  EXPECT_EQ(left(first, "a"), "99");
  redis.synchronise();
  Load load{{first.port(), second.port()}, many_keys};
  ASSERT_TRUE(load.advances());
  const std::size_t before = first.process().rss();
  redis.primary.kill();
  ASSERT_TRUE(recovers(first) && recovers(second) && load.advances());
  EXPECT_THAT(load.stop(), ElementsAre(Key(200)));
  EXPECT_EQ(left(second, "a"), "98");
  EXPECT_LT(first.process().peak_rss(), before + 16 * MiB);
}

TEST(Cluster, CountsExactlyOnEveryNodeWhateverBracesAKeyHolds) {
  const RedisCluster redis;
  const std::string http =
      fmt::format("redis main {{ cluster 127.0.0.1:{} {}; timeout 5s; }}", free_port(), redis.nodes[5].address());
  Gateway first{http + zones, server};
  Gateway second{http + zones, server};
  in_parallel(30, [&](int role) {
    const std::string key = fmt::format("{{same}}{}", role);
    for (int n = 99; n > 89; --n) ASSERT_EQ(left(n % 2 == 0 ? first : second, key), std::to_string(n));
  });
  for (int node = 0; node < 3; ++node) EXPECT_THAT(redis.nodes[node].keys(), Contains(HasSubstr("same"))) << node;
  EXPECT_TRUE(eventually([&] { return first.admin("GET", "status").json("/data/redis/main/status") == "up"; }));
}

TEST(Cluster, ANodeThatHidesItsAddressIsReachedAtTheSameHost) {
  const RedisCluster redis{{"--cluster-preferred-endpoint-type", "unknown-endpoint"}};
  Gateway gateway{redis.block() + zones, server};
  for (int key = 0; key < 20; ++key) EXPECT_EQ(left(gateway, std::to_string(key)), "99");
}

TEST(Cluster, ZonesInDifferentSlotsAreTakenAndRefundedAndNeverOverAdmit) {
  const RedisCluster redis;
  const std::string http = redis.block() + R"(rate_limit_zone user key=$arg_user rate=5/1h on_error=deny;
                                              rate_limit_zone overall key=$uri rate=10/1h on_error=deny;)";
  const std::string both = "location / { rate_limit user overall; respond 200; }" + observed;
  Gateway first{http, both};
  Gateway second{http, both};
  EXPECT_THAT(first.statuses("/one?user=a", 8), Contains(200).Times(5));
  EXPECT_THAT(second.statuses("/one?user=b", 5), Each(200));
  EXPECT_EQ(first.get("/one?user=c").status, 429);
  EXPECT_EQ(first.admin("GET", "limits/user?key=c").json("/data/used"), "0");

  std::atomic<int> passed = 0;
  in_parallel(16, [&](int role) {
    const auto statuses = (role % 2 == 0 ? first : second).statuses(fmt::format("/two?user={}", role / 4), 10);
    passed += static_cast<int>(std::ranges::count(statuses, 200));
  });
  EXPECT_THAT(passed.load(), AllOf(Gt(0), Le(10)));
  EXPECT_EQ(first.admin("GET", "limits/overall?key=/two").json("/data/used"), std::to_string(passed));

  EXPECT_EQ(second.admin("DELETE", "limits/user?key=a").status, 200);
  EXPECT_TRUE(eventually([&] { return first.get("/three?user=a").status == 200; }));
}

TEST(Cluster, AKeyIsFollowedThroughEachStepOfAMove) {
  const RedisCluster redis;
  Gateway gateway{redis.block() + zones, server};
  const int slot = redis.slot_of("a");
  const int from = RedisCluster::first_owner(slot);
  const int to = (from + 1) % 3;
  EXPECT_EQ(left(gateway, "a"), "99");
  redis.begin_move(slot, from, to);
  EXPECT_EQ(left(gateway, "a"), "98");
  redis.move_keys(slot, from, to);
  EXPECT_EQ(left(gateway, "a"), "97");
  EXPECT_EQ(left(gateway, "a"), "96");
  EXPECT_GE(redis.nodes[to].calls("asking"), 2);
  redis.finish_move(slot, from, to);
  EXPECT_EQ(left(gateway, "a"), "95");
}

TEST(Cluster, AReshardUnderLoadOnTwoGatewaysLosesNoCount) {
  const RedisCluster redis;
  Gateway first{redis.block() + zones, server};
  Gateway second{redis.block() + zones, server};
  Load load{{first.port(), second.port()}, many_keys};
  ASSERT_TRUE(load.advances());
  const std::size_t before = first.process().rss();
  for (int key = 0; key < 60; ++key) {
    const int slot = redis.slot_of(std::to_string(key));
    if (RedisCluster::first_owner(slot) != 0) continue;
    redis.begin_move(slot, 0, 1);
    redis.move_keys(slot, 0, 1);
    ASSERT_TRUE(load.advances(120));
    redis.finish_move(slot, 0, 1);
  }
  ASSERT_TRUE(load.advances());
  std::map<int, int> statuses = load.stop();
  EXPECT_THAT(statuses, ElementsAre(Key(200)));
  int counted = 0;
  for (int key = 0; key < 60; ++key)
    counted += std::stoi(first.admin("GET", fmt::format("limits/z?key={}", key)).json("/data/used"));
  EXPECT_EQ(counted, statuses[200]);
  EXPECT_LT(first.process().peak_rss(), before + 16 * MiB);
}

TEST(Cluster, APrimaryKilledUnderLoadOnTwoGateways) {
  RedisCluster redis;
  Gateway first{redis.block() + zones, server};
  Gateway second{redis.block() + zones, server};
  ASSERT_EQ(RedisCluster::first_owner(redis.slot_of("b")), 0);
  EXPECT_EQ(left(first, "b"), "99");
  redis.synchronise();
  Load load{{first.port(), second.port()}, many_keys};
  ASSERT_TRUE(load.advances());
  const std::size_t before = first.process().rss();
  redis.nodes[0].kill();
  ASSERT_TRUE(recovers(first) && recovers(second) && load.advances());
  EXPECT_THAT(load.stop(), ElementsAre(Key(200)));
  EXPECT_EQ(left(second, "b"), "98");
  EXPECT_LT(first.process().peak_rss(), before + 16 * MiB);
}

}  // namespace
}  // namespace sluice::test
