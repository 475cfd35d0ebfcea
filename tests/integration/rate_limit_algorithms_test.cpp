// What each algorithm and option does for a client, on both stores. rate_limit_model_test.cpp checks the arithmetic.

#include <deque>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string limited = "location / { rate_limit z; respond 200 $rate_limit_status; }" + observed;
const Headers json{{"Content-Type", "application/json"}};
const std::vector<std::string> rate_algorithms{"fixed_window", "sliding_log", "sliding_window", "token_bucket"};

class EitherStore : public TestWithParam<std::string> {
 protected:
  static std::string zone(std::string_view options, std::string_view name = "z") {
    return fmt::format("rate_limit_zone {} {} store={} on_error=deny;\n", name, options, GetParam());
  }

  RedisServer redis;
};

INSTANTIATE_TEST_SUITE_P(Limits, EitherStore, Values("redis", "local"), [](const auto& test) { return test.param; });

TEST_P(EitherStore, EveryAlgorithmAdmitsExactlyItsLimitFromAllWorkers) {
  for (const std::string& algorithm : rate_algorithms) {
    Gateway gateway{
        redis.block() + zone("key=a rate=25/1000d algorithm=" + algorithm), limited, {.main = "worker_processes 3;"}};
    std::atomic<int> passed = 0;
    in_parallel(12, [&](int) { passed += static_cast<int>(std::ranges::count(gateway.statuses("/", 6), 200)); });
    EXPECT_EQ(passed, 25) << algorithm;
  }
}

TEST_P(EitherStore, ARefusalByOneZoneChargesNoOther) {
  Gateway gateway{redis.block() + zone("key=$arg_user rate=5/1h", "user") + zone("key=all rate=10/1h", "overall"),
                  "location / { rate_limit overall user; respond 200; }" + observed};
  EXPECT_THAT(gateway.statuses("/?user=a", 8), Contains(200).Times(5));
  EXPECT_THAT(gateway.statuses("/?user=b", 5), Each(200));
  EXPECT_EQ(gateway.get("/?user=c").status, 429);
  EXPECT_EQ(gateway.admin("GET", "limits/user?key=c").json("/data/used"), "0");
  EXPECT_EQ(gateway.admin("GET", "limits/overall?key=all").json("/data/used"), "10");
}

TEST_P(EitherStore, UsageSurvivesAChangedRate) {
  for (const std::string& algorithm : rate_algorithms) {
    Gateway gateway{redis.block() + zone("key=a rate=10/1000d algorithm=" + algorithm), limited};
    EXPECT_THAT(gateway.statuses("/", 50), Contains(200).Times(10)) << algorithm;
    ASSERT_EQ(gateway.reload(redis.block() + zone("key=a rate=20/1000d algorithm=" + algorithm), limited).status, 0);
    EXPECT_THAT(gateway.statuses("/", 15), Contains(200).Times(10)) << algorithm;
  }
}

TEST_P(EitherStore, RetryAfterIsRoundedUpAndEnough) {
  Gateway gateway{redis.block() + zone("key=a rate=10/s burst=1 algorithm=token_bucket"), limited};
  Response refusal;
  ASSERT_TRUE(eventually([&] {
    HttpClient client = gateway.connect();
    client.send(repeat(serialize(Request{}), 2));
    client.read_response();
    return (refusal = client.read_response()).status == 429;
  }));
  ASSERT_EQ(refusal.header("Retry-After"), "1");
  const auto promised = std::chrono::steady_clock::now() + 1s;
  ASSERT_TRUE(eventually([&] { return std::chrono::steady_clock::now() >= promised; }));
  EXPECT_EQ(gateway.get("/").status, 200);
}

TEST_P(EitherStore, AnIpv6NetworkIsOneClient) {
  Gateway gateway{redis.block() + zone("key=$remote_addr rate=2/1h") +
                      zone("key=$remote_addr rate=1/1h ipv6_prefix=128", "exact") + "set_real_ip_from 127.0.0.1;",
                  limited + "location /exact { rate_limit exact; respond 200; }"};
  const auto status = [&](const char* target, const char* address) {
    return gateway.get(target, {{"X-Real-IP", address}}).status;
  };
  EXPECT_EQ(status("/", "2001:db8:0:1::1"), 200);
  EXPECT_EQ(status("/", "2001:db8:0:1:ffff::2"), 200);
  EXPECT_EQ(status("/", "2001:DB8:0:1::3"), 429);
  EXPECT_EQ(status("/", "2001:db8:0:2::1"), 200);
  EXPECT_EQ(status("/exact", "2001:db8:0:1::1"), 200);
  EXPECT_EQ(status("/exact", "2001:db8:0:1::2"), 200);
}

TEST_P(EitherStore, ACostIsChargedWholeOrNotAtAll) {
  for (const std::string& algorithm : rate_algorithms) {
    Gateway gateway{redis.block() + zone("key=a rate=10/1000d cost=$arg_n algorithm=" + algorithm), limited};
    std::vector<int> statuses;
    for (const char* cost : {"7", "4", "11", "-1", "x", "3", "1", "0"}) {
      statuses.push_back(gateway.get(fmt::format("/?n={}", cost)).status);
    }
    EXPECT_THAT(statuses, ElementsAre(200, 429, 429, 400, 400, 200, 429, 200)) << algorithm;
  }
}

TEST_P(EitherStore, AShadowZoneReportsAndRefusesNobody) {
  Gateway gateway{redis.block() + zone("key=a rate=1/1h shadow") + zone("key=a rate=3/1h", "real"),
                  "location / { rate_limit z real; respond 200 $rate_limit_status; }" + observed};
  for (const char* status : {"PASSED", "SHADOW_REJECTED", "SHADOW_REJECTED"}) EXPECT_EQ(gateway.get("/").body, status);
  EXPECT_EQ(gateway.metric(R"(sluice_rate_limit_decisions_total{zone="z",result="shadow_rejected"})"), 2);
  const Response refusal = gateway.get("/");
  EXPECT_EQ(refusal.status, 429);
  EXPECT_EQ(refusal.header("RateLimit-Policy"), R"("real";q=3;w=3600)");
}

TEST_P(EitherStore, AKeyFromTheBodyKeepsEveryDigitAndTheBodyGoesOnWhole) {
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() + zone("key=$json_user rate=1/1h") + "rate_limit z;", proxy_all};
  const std::string first = R"({"user":9007199254740992})";
  EXPECT_EQ(gateway.post("/", first, json).body, first);
  EXPECT_EQ(gateway.post("/", R"({"user":9007199254740993})", json).status, 200);
  EXPECT_EQ(gateway.post("/", R"({"user":"9007199254740993"})", json).status, 429);
}

TEST_P(EitherStore, AnEmptyKeyCanBeSkippedOrDenied) {
  Gateway gateway{
      redis.block() + zone("key=$arg_k rate=1/1h empty=skip") + zone("key=$arg_k rate=1/1h empty=deny", "strict"),
      limited + "location /strict { rate_limit strict; respond 200; }"};
  EXPECT_THAT(gateway.statuses("/", 3), Each(200));
  EXPECT_TRUE(is_error(gateway.get("/strict"), 403));
  EXPECT_EQ(gateway.get("/strict?k=1").status, 200);
}

TEST_P(EitherStore, ASlotIsHeldUntilItsRequestEndsHoweverItEnds) {
  Backend backend{held};
  Gateway gateway{redis.block() + backend.upstream() + zone("key=a algorithm=concurrency max=2"),
                  limited + "location /slow { rate_limit z; proxy_pass http://backend; }"};
  HttpClient leaving = gateway.connect();
  HttpClient staying = gateway.connect();
  for (HttpClient* client : {&leaving, &staying}) client->start({.target = "/slow"});
  ASSERT_TRUE(backend.receives(2));
  EXPECT_TRUE(is_error(gateway.get("/"), 429));
  leaving.reset();
  EXPECT_TRUE(eventually([&] { return gateway.get("/").status == 200; }));
  backend.release();
  EXPECT_EQ(staying.read_response().status, 200);
  EXPECT_TRUE(eventually([&] { return gateway.admin("GET", "limits/z?key=a").json("/data/used") == "0"; }));
}

TEST(Limits, ZonesOnBothStoresAreStillOneDecision) {
  const RedisServer redis;
  Gateway gateway{
      redis.block() + "rate_limit_zone near key=a rate=3/1h store=local; rate_limit_zone far key=$uri rate=1/1h;",
      "location / { rate_limit near far; respond 200; }" + observed};
  EXPECT_THAT(gateway.statuses("/a", 4), ElementsAre(200, 429, 429, 429));
  for (const char* target : {"/b", "/c"}) EXPECT_EQ(gateway.get(target).status, 200);
  EXPECT_EQ(gateway.get("/d").status, 429);
  EXPECT_EQ(gateway.admin("GET", "limits/far?key=/d").json("/data/used"), "0");
}

TEST(Limits, SeveralZonesAreOneRoundTrip) {
  const RedisServer redis;
  Gateway gateway{redis.block() + R"(rate_limit_zone a key=$uri rate=900/1h;
                                     rate_limit_zone b key=all rate=900/1h algorithm=token_bucket;
                                     rate_limit_zone c key=$remote_addr rate=900/1h algorithm=sliding_log;)",
                  "location / { rate_limit a b c; respond 200; }"};
  const Response first = gateway.get("/");
  EXPECT_EQ(first.header("RateLimit-Policy"), R"("a";q=900;w=3600, "b";q=900;w=3600, "c";q=900;w=3600)");
  const long long before = redis.calls("evalsha");
  EXPECT_THAT(gateway.statuses("/", 100), Each(200));
  EXPECT_THAT(redis.calls("evalsha") - before, AllOf(Ge(100), Lt(150)));
}

TEST(Limits, AKilledGatewaysSlotsReturnWhileLiveRequestsKeepTheirs) {
  const RedisServer redis;
  Backend backend{held};
  const std::string http =
      redis.block() + backend.upstream() + "rate_limit_zone z key=$arg_k algorithm=concurrency max=2 lease=2s;";
  const std::string server = limited + "location /slow { rate_limit z; proxy_pass http://backend; }";
  Gateway doomed{http, server};
  Gateway survivor{http, server};
  std::deque<HttpClient> clients;
  for (int i = 0; i < 2; ++i) {
    clients.emplace_back(survivor.port()).start({.target = "/slow?k=live"});
    clients.emplace_back(doomed.port()).start({.target = "/slow?k=lost"});
  }
  ASSERT_TRUE(backend.receives(4));
  EXPECT_EQ(survivor.get("/?k=lost").status, 429);
  EXPECT_EQ(doomed.stop(SIGKILL), 128 + SIGKILL);
  EXPECT_TRUE(eventually([&] { return survivor.get("/?k=lost").status == 200; }));
  EXPECT_TRUE(throughout(2500ms, [&] { return survivor.get("/?k=live").status == 429; }));
  backend.release();
}

TEST(Limits, EveryKeyExpiresJustAfterItsStateStopsMattering) {
  const RedisServer redis;
  Backend backend{held};
  struct Case {
    const char* options;
    long long least_ms;
    long long most_ms;
  };
  for (const auto& [options, least_ms, most_ms] :
       std::initializer_list<Case>{{"rate=2/100s", 100'000, 100'000},
                                   {"rate=2/100s algorithm=sliding_log", 100'000, 100'000},
                                   {"rate=2/100s algorithm=sliding_window", 100'000, 200'000},
                                   {"rate=2/100s algorithm=token_bucket", 50'000, 50'000},
                                   {"max=2 lease=100s algorithm=concurrency", 100'000, 100'000}}) {
    redis.command({"FLUSHALL"});
    Gateway gateway{
        redis.block() + backend.upstream() + fmt::format("rate_limit_zone z key=a {}; rate_limit z;", options),
        proxy_all};
    const auto sent = std::chrono::steady_clock::now();
    HttpClient client = gateway.connect();
    const std::size_t earlier = backend.requests().size();
    client.start({});
    ASSERT_TRUE(backend.receives(earlier + 1));
    const std::string key = redis.command({"KEYS", "sluice:limit:*"}).items.at(0).text;
    const long long left = redis.command({"PTTL", key}).number();
    const auto waited = std::chrono::ceil<Duration>(std::chrono::steady_clock::now() - sent);
    EXPECT_THAT(left, AllOf(Ge(least_ms - waited.count()), Le(most_ms + 2000))) << options;
  }
  backend.release();
}

TEST(Limits, AFloodStopsReachingRedis) {
  const RedisServer redis;
  for (const std::string& algorithm : rate_algorithms) {
    Gateway gateway{
        redis.block() +
            "access_log off; keepalive_requests 10000; rate_limit_zone z key=a rate=1/1h algorithm=" + algorithm + ";",
        limited};
    HttpClient client = gateway.connect();
    ASSERT_TRUE(eventually([&] { return client.get("/").status == 429 && redis.calls("subscribe") > 0; }));
    const auto calls = [&] { return redis.calls("evalsha") + redis.calls("eval") + redis.calls("ping"); };
    const long long before = calls();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 3000; ++i) ASSERT_EQ(client.get("/").status, 429);
    const auto seconds = std::chrono::ceil<std::chrono::seconds>(std::chrono::steady_clock::now() - start).count();
    EXPECT_LT(calls() - before, 10 * seconds) << algorithm;
    redis.command({"CONFIG", "RESETSTAT"});
  }
}

TEST(Limits, AMillionKeysKeepTheGatewayUnder128MiB) {
  const RedisServer redis;
  // Each key is stored locally, and refused by Redis, which fills the memory of refusals and leaves Redis empty.
  Gateway gateway{redis.block() + R"(access_log off; keepalive_requests 2000000; rate_limit_headers off;
                                     rate_limit_zone near key=$uri rate=5/1h store=local;
                                     rate_limit_zone far key=$uri rate=1/1h cost=$arg_n;)",
                  "location /n { rate_limit near; respond 200; } location /f { rate_limit far; respond 200; }"};
  in_parallel(50, [&](int role) {
    HttpClient client = gateway.connect();
    const bool is_far = role % 10 == 0;
    for (int batch = 0; batch < 45; ++batch) {
      std::string requests;
      for (int i = 0; i < 500; ++i) {
        requests += fmt::format("HEAD /{}{}-{}-{}?n=2 HTTP/1.1\r\nHost: a\r\n\r\n", is_far ? 'f' : 'n', role, batch, i);
      }
      client.send(requests);
      std::string replies;
      while (occurrences(replies, "\r\n\r\n") < 500) replies += client.read_some();
      ASSERT_EQ(occurrences(replies, is_far ? "HTTP/1.1 429" : "HTTP/1.1 200"), 500U);
    }
  });
  EXPECT_LT(gateway.process().peak_rss(), 128 * MiB);
}

}  // namespace
}  // namespace sluice::test
