// What limits do while one Redis is away, and after.

#include "support/harness.hpp"
#include "support/load.hpp"

namespace sluice::test {
namespace {

const std::string limited = "location / { rate_limit z; respond 200 $rate_limit_remaining; }" + observed;

std::string used(const Gateway& gateway, std::string_view key) {
  return gateway.admin("GET", fmt::format("limits/z?key={}", key)).json("/data/used");
}

bool sees(const Gateway& gateway, int gateways) {
  return eventually(
      [&] { return gateway.admin("GET", "limits").json("/data/0/gateways") == std::to_string(gateways); });
}

bool redis_is(const Gateway& gateway, std::string_view state) {
  return eventually([&] { return gateway.admin("GET", "status").json("/data/redis/main/status") == state; });
}

TEST(Outage, AFewRequestsPayTheTimeoutAndTheRestSkipRedis) {
  RedisServer redis;
  Gateway gateway{redis.block("timeout 1s;") + "rate_limit_zone z key=$uri rate=1000/1h;", limited};
  EXPECT_EQ(gateway.get("/before").body, "999");
  redis.freeze();
  EXPECT_EQ(gateway.get("/during").status, 200);
  const double calls = gateway.metric(R"(sluice_redis_calls_total{redis="main"})");
  EXPECT_THAT(gateway.statuses("/during", 200), Each(200));
  EXPECT_LT(gateway.metric(R"(sluice_redis_calls_total{redis="main"})"), calls + 20);
  EXPECT_EQ(gateway.metric(R"(sluice_rate_limit_without_redis_total{zone="z"})"), 201);
  redis.thaw();
  ASSERT_TRUE(redis_is(gateway, "up"));
  EXPECT_EQ(gateway.get("/before").body, "998");
}

TEST(Outage, EachGatewayEnforcesItsShareAndWritesItBack) {
  for (const char* algorithm : {"fixed_window", "sliding_log", "sliding_window", "token_bucket"}) {
    SCOPED_TRACE(algorithm);
    RedisServer redis;
    const std::string http =
        redis.block() + fmt::format("rate_limit_zone z key=$uri rate=10/1000d algorithm={};", algorithm);
    Gateway first{http, limited, {.main = "worker_processes 2;"}};
    Gateway second{http, limited};
    ASSERT_TRUE(sees(first, 2) && sees(second, 2));
    redis.kill();
    EXPECT_THAT(first.statuses("/k", 12), Contains(200).Times(5));
    EXPECT_THAT(second.statuses("/k", 3), Each(200));
    redis.start();
    ASSERT_TRUE(eventually([&] { return used(second, "/k") == "8"; })) << used(second, "/k");
    EXPECT_THAT(second.statuses("/k", 4), ElementsAre(200, 200, 429, 429));
  }
}

TEST(Outage, TheWorstOvershootIsOneMoreLimit) {
  RedisServer redis;
  const std::string http = redis.block("timeout 1s;") + "rate_limit_zone z key=$uri rate=10/1h;";
  Gateway first{http, limited};
  Gateway second{http, limited};
  ASSERT_TRUE(sees(first, 2) && sees(second, 2));
  const auto admitted = [&] {
    return std::ranges::count(first.statuses("/k", 15), 200) + std::ranges::count(second.statuses("/k", 15), 200);
  };
  EXPECT_EQ(admitted(), 10);
  // However often Redis comes and goes within one window.
  std::ptrdiff_t beyond = 0;
  for (int outage = 0; outage < 2; ++outage) {
    redis.freeze();
    ASSERT_TRUE(redis_is(first, "down") && redis_is(second, "down"));
    beyond += admitted();
    redis.thaw();
    ASSERT_TRUE(redis_is(first, "up") && redis_is(second, "up"));
    EXPECT_EQ(admitted(), 0);
  }
  EXPECT_LE(beyond, 10);
}

TEST(Outage, AChangeOfStateIsLoggedOnceForTheProcess) {
  RedisServer redis;
  Gateway gateway{redis.block("connections 2;") + "rate_limit_zone z key=$uri rate=1000/1h;",
                  limited,
                  {.main = "worker_processes 4;"}};
  EXPECT_THAT(gateway.statuses("/", 20), Each(200));
  redis.kill();
  EXPECT_THAT(gateway.statuses("/", 200), Each(200));
  redis.start();
  ASSERT_TRUE(gateway.logs_error(R"(redis "main" is up again)"));
  EXPECT_EQ(occurrences(gateway.error_log(), "is down"), 1U);
  EXPECT_LE(lines(gateway.error_log()).size(), 5U);
}

TEST(Outage, TenSecondsFrozenUnderLoadOnTwoGateways) {
  RedisServer redis;
  const std::string http = redis.block("timeout 500ms;") + "access_log off; rate_limit_zone z key=$uri rate=5/1h;";
  Gateway first{http, limited};
  Gateway second{http, limited};
  Load load{{first.port(), second.port()},
            {.request = [](int n) { return Request{.target = fmt::format("/{}", n / 8)}; }}};
  ASSERT_TRUE(load.advances());
  const std::size_t before = first.process().rss();
  redis.freeze();
  EXPECT_TRUE(throughout(10s, [&] { return first.process().rss() < before + 32 * MiB; }));
  redis.thaw();
  ASSERT_TRUE(redis_is(first, "up") && redis_is(second, "up") && load.advances());
  EXPECT_THAT(load.stop(), ElementsAre(Key(200), Key(429)));
  EXPECT_THAT(first.statuses("/after", 3), Each(200));
  EXPECT_THAT(second.statuses("/after", 3), ElementsAre(200, 200, 429));
}

TEST(Outage, ARememberedRefusalIsNotTrustedOnceTheSubscriptionHasBroken) {
  const RedisServer redis;
  Gateway gateway{redis.block() + "rate_limit_zone z key=a rate=1/1h;", limited};
  ASSERT_TRUE(eventually([&] { return redis.calls("ping") > 2; }));
  EXPECT_THAT(gateway.statuses("/", 3), ElementsAre(200, 429, 429));
  redis.command({"FLUSHALL"});
  redis.command({"CLIENT", "KILL", "TYPE", "pubsub"});
  EXPECT_TRUE(eventually([&] { return gateway.get("/").status == 200; }));
}

TEST(Outage, RetuningRedisInAnOutageGrantsNoSecondShareAndLosesNoCount) {
  RedisServer redis;
  const std::string zone = "rate_limit_zone z key=$uri rate=10/1h cost=$arg_n;";
  Gateway first{redis.block() + zone, limited};
  Gateway second{redis.block() + zone, limited};
  ASSERT_TRUE(sees(first, 2));
  redis.kill();
  EXPECT_THAT(first.statuses("/k", 8), Contains(200).Times(5));
  EXPECT_THAT(first.statuses("/dear?n=6", 2), ElementsAre(200, 429));
  ASSERT_EQ(first.reload(redis.block("timeout 9s;") + zone, limited).status, 0);
  EXPECT_THAT(first.statuses("/k", 3), Each(429));
  redis.start();
  EXPECT_TRUE(eventually([&] { return used(second, "/k") == "5"; }));
}

TEST(Outage, ASlotTakenBeforeRedisWasRetunedIsGivenBack) {
  const RedisServer redis;
  Backend backend{held};
  const std::string rest = backend.upstream() + "rate_limit_zone z key=a algorithm=concurrency max=1 lease=1h;";
  const std::string server = "location / { rate_limit z; proxy_pass http://backend; }" + observed;
  Gateway gateway{redis.block() + rest, server};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  ASSERT_EQ(gateway.reload(redis.block("timeout 9s;") + rest, server).status, 0);
  backend.release();
  EXPECT_TRUE(eventually([&] { return used(gateway, "a") == "0"; }));
}

TEST(Outage, ADamagedKeyHarmsNoOtherAndRefusalsAreLoggedOnce) {
  const RedisServer redis;
  Gateway gateway{redis.block() + "rate_limit_zone z key=$uri rate=10/1h on_error=deny;", limited};
  redis.command({"SET", "sluice:limit:1:z:fixed_window:{/k}", "junk"});
  EXPECT_EQ(gateway.get("/k").body, "9");
  for (int i = 0; i < 5; ++i) {
    redis.command({"CONFIG", "SET", "maxmemory", "1"});
    EXPECT_EQ(gateway.get("/k").status, 503);
    redis.command({"CONFIG", "SET", "maxmemory", "0"});
    EXPECT_EQ(gateway.get("/k").status, 200);
  }
  ASSERT_EQ(gateway.stop(), 0);
  EXPECT_EQ(occurrences(gateway.error_log(), "refuses to count"), 1U);
}

}  // namespace
}  // namespace sluice::test
