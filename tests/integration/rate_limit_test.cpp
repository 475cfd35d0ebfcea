// Fixed windows, counted in a Redis that works.

#include <set>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr auto limited = "location / { rate_limit z; respond 200; }";

/// With `on_error=deny`, a count that is right can only have come from Redis.
std::string zone(std::string_view options, std::string_view name = "z") {
  return fmt::format("rate_limit_zone {} {} on_error=deny;\n", name, options);
}

class RateLimit : public Test {
 protected:
  RedisServer redis;
};

TEST_F(RateLimit, EachKeyHasItsOwnBudget) {
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() + zone("key=$arg_user rate=2/1h") + "rate_limit z;", proxy_all};
  EXPECT_THAT(gateway.statuses("/?user=a", 4), ElementsAre(200, 200, 429, 429));
  EXPECT_THAT(gateway.statuses("/?user=b", 3), ElementsAre(200, 200, 429));
  EXPECT_THAT(backend.requests(), SizeIs(4));
}

TEST_F(RateLimit, ARefusalIsJsonWithRetryAfterOnAConnectionThatStaysOpen) {
  Gateway gateway{redis.block() + zone("key=$remote_addr rate=1/1h"), limited};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/").header("Retry-After"), absent);
  // The second refusal may come from memory, and must read the same.
  for (int i = 0; i < 2; ++i) {
    const Response refusal = client.get("/");
    EXPECT_TRUE(is_error(refusal, 429));
    EXPECT_EQ(refusal.json("/error"), "rate_limited");
    EXPECT_EQ(refusal.json("/msg"), "Too Many Requests");
    EXPECT_THAT(std::stoi(refusal.header("Retry-After")), AllOf(Gt(3500), Le(3600)));
    EXPECT_EQ(refusal.header("X-RateLimit-Remaining"), "0");
  }
}

TEST_F(RateLimit, RepliesReportWhatIsLeft) {
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() + zone("key=$remote_addr rate=10/60s", "visitor"),
                  R"(rate_limit visitor;
                     location /local { respond 200; }
                     location /proxy { proxy_pass http://backend; })"};
  int remaining = 10;
  for (const char* target : {"/local", "/proxy", "/local"}) {
    const Response response = gateway.get(target);
    --remaining;
    EXPECT_EQ(response.header("RateLimit-Policy"), R"("visitor";q=10;w=60)");
    EXPECT_THAT(response.header("RateLimit"),
                MatchesRegex(fmt::format(R"("visitor";r={};t=([1-5][0-9]|60))", remaining)));
    EXPECT_EQ(response.header("X-RateLimit-Limit"), "10");
    EXPECT_EQ(response.header("X-RateLimit-Remaining"), std::to_string(remaining));
    EXPECT_THAT(response.header("X-RateLimit-Reset"), MatchesRegex("[1-9][0-9]*"));
  }
}

TEST_F(RateLimit, RatesMayBeInAnyUnit) {
  const std::vector<std::pair<std::string, std::string>> rates{
      {"10/s", "q=10;w=1"}, {"7/5m", "q=7;w=300"}, {"3/h", "q=3;w=3600"}, {"5000/1d", "q=5000;w=86400"}};
  for (const auto& [rate, policy] : rates) {
    Gateway gateway{redis.block() + zone("key=a rate=" + rate), limited};
    EXPECT_EQ(gateway.get("/").header("RateLimit-Policy"), "\"z\";" + policy);
  }
}

TEST_F(RateLimit, EitherFamilyOfHeadersCanBeLeftOut) {
  Gateway gateway{redis.block() + zone("key=$uri rate=1/1h") + "rate_limit z;", R"(
      location /both { rate_limit_headers both; respond 200; }
      location /ietf { rate_limit_headers ietf; respond 200; }
      location /legacy { rate_limit_headers legacy; respond 200; }
      location /off { rate_limit_headers off; respond 200; })"};
  const auto families = [&](const char* target) {
    const Response response = gateway.get(target);
    return std::pair{response.header("RateLimit") != absent, response.header("X-RateLimit-Limit") != absent};
  };
  EXPECT_THAT(families("/both"), Pair(true, true));
  EXPECT_THAT(families("/ietf"), Pair(true, false));
  EXPECT_THAT(families("/legacy"), Pair(false, true));
  EXPECT_THAT(families("/off"), Pair(false, false));
  EXPECT_NE(gateway.get("/off").header("Retry-After"), absent);
}

TEST_F(RateLimit, VariablesDescribeTheDecisionAndRefusalsAreNotCounted) {
  Gateway gateway{redis.block() + zone("key=a rate=2/1h") + R"(
      log_format limit '$rate_limit_zone $rate_limit_status $rate_limit_limit $rate_limit_used $rate_limit_remaining';
      access_log /dev/stdout limit;)",
                  "location / { rate_limit z; respond 200; } location /free { respond 200; }"};
  gateway.statuses("/", 4);
  gateway.get("/free");
  EXPECT_THAT(gateway.access_lines(5),
              ElementsAre("z PASSED 2 1 1", "z PASSED 2 2 0", "z REJECTED 2 2 0", "z REJECTED 2 2 0", "- - - - -"));
}

TEST_F(RateLimit, TheRefusalCanBeReplaced) {
  Gateway gateway{redis.block() + zone("key=a rate=1/1h") + R"(rate_limit_response 503 "$rate_limit_zone is full";)",
                  limited};
  EXPECT_EQ(gateway.get("/").status, 200);
  const Response refusal = gateway.get("/");
  EXPECT_EQ(refusal.status, 503);
  EXPECT_EQ(refusal.body, "z is full");
}

TEST_F(RateLimit, LocationsShareAZoneUnlessTheyOverrideIt) {
  Gateway gateway{redis.block() + zone("key=a rate=2/1h") + zone("key=a rate=1/1h", "other") + "rate_limit z;", R"(
      location /a { respond 200; }
      location /b { rewrite ^ /a last; }
      location /off { rate_limit off; respond 200; }
      location /other { rate_limit other; respond 200; })"};
  EXPECT_THAT(gateway.statuses("/off", 3), Each(200));
  EXPECT_THAT(gateway.statuses("/other", 2), ElementsAre(200, 429));
  EXPECT_EQ(gateway.get("/b").status, 200);
  EXPECT_THAT(gateway.statuses("/a", 2), ElementsAre(200, 429));
}

TEST_F(RateLimit, ADeniedAddressIsNotCharged) {
  Gateway gateway{redis.block() + zone("key=a rate=1/1h"), "location / { rate_limit z; deny 127.0.0.2; respond 200; }"};
  EXPECT_EQ(gateway.connect({.from = "127.0.0.2"}).get("/").status, 403);
  EXPECT_EQ(gateway.get("/").status, 200);
}

TEST_F(RateLimit, AnEmptyKeyIsCountedByAddress) {
  Gateway gateway{redis.block() + zone("key=$arg_user rate=1/1h"), limited};
  EXPECT_THAT(gateway.statuses("/", 2), ElementsAre(200, 429));
  EXPECT_EQ(gateway.connect({.from = "127.0.0.2"}).get("/").status, 200);
}

TEST_F(RateLimit, OddKeysAreKeptApart) {
  Gateway gateway{redis.block() + zone("key=$uri rate=1/1h"), limited};
  const std::string stem = "/" + repeat("k", 4000);
  for (const std::string& target : std::vector<std::string>{"/a", "/A", "/a%20b", "/a%0d%0aPING", "/%25s%25b", "/{a}",
                                                            "/{a}b", "/a:b", "/%ff", stem + "1", stem + "2"}) {
    EXPECT_THAT(gateway.statuses(target, 2), ElementsAre(200, 429)) << target.substr(0, 20);
  }
}

TEST_F(RateLimit, WaitingForRetryAfterIsEnoughHoweverOftenTheClientAsks) {
  Gateway gateway{redis.block() + zone("key=a rate=1/1500ms"), limited};
  const auto now = std::chrono::steady_clock::now;
  Response response;
  ASSERT_TRUE(eventually([&] { return (response = gateway.get("/")).status == 429; }));
  const auto promised = now() + std::chrono::seconds{std::stoi(response.header("Retry-After"))};
  EXPECT_TRUE(eventually([&] {
    const bool due = now() >= promised;
    response = gateway.get("/");
    return due || response.status == 200;
  }));
  EXPECT_EQ(response.status, 200);
}

TEST_F(RateLimit, AWindowOpensAtTheFirstHitOrOnTheClock) {
  // So long a window that no run of this test straddles its end.
  constexpr long long window = 3000LL * 86'400;
  Gateway gateway{redis.block() + zone("key=a rate=1/3000d", "first") + zone("key=a rate=1/3000d align=clock", "clock"),
                  R"(location /first { rate_limit first; respond 200; }
                     location /clock { rate_limit clock; respond 200; })"};
  const auto seconds_to_reset = [&](const char* target) {
    EXPECT_EQ(gateway.get(target).status, 200);
    return std::stod(gateway.get(target).header("Retry-After"));
  };
  const long long now = redis.command({"TIME"}).items.at(0).number();
  EXPECT_NEAR(seconds_to_reset("/first"), window, 60);
  EXPECT_NEAR(seconds_to_reset("/clock"), static_cast<double>(window - now % window), 60);
}

TEST_F(RateLimit, AClockWindowGivesAFreshBudget) {
  Gateway gateway{redis.block() + zone("key=a rate=2/s align=clock"), limited};
  ASSERT_TRUE(eventually([&] { return gateway.get("/").status == 429; }));
  Response response;
  ASSERT_TRUE(eventually([&] { return (response = gateway.get("/")).status == 200; }));
  EXPECT_EQ(response.header("X-RateLimit-Remaining"), "1");
}

TEST_F(RateLimit, KeysCarryThePrefixAndExpire) {
  Gateway gateway{redis.block() + zone("key=$uri rate=1/1h") + zone("key=$uri rate=1/1d align=clock", "clock"),
                  std::string{limited} + "location /clock { rate_limit clock; respond 200; }"};
  for (const char* target : {"/a", "/b", "/clock"}) gateway.statuses(target, 2);
  EXPECT_THAT(redis.keys(), AllOf(Not(IsEmpty()), Each(StartsWith("sluice:"))));
  for (const auto& key : redis.keys()) EXPECT_THAT(redis.command({"PTTL", key}).number(), AllOf(Gt(0), Lt(90'000'000)));
}

TEST_F(RateLimit, CountsSurviveAReload) {
  const std::string http = redis.block() + zone("key=a rate=2/1h");
  Gateway gateway{http, limited};
  EXPECT_EQ(gateway.get("/").status, 200);
  ASSERT_EQ(gateway.reload(http, limited).status, 0);
  EXPECT_THAT(gateway.statuses("/", 2), ElementsAre(200, 429));
}

TEST_F(RateLimit, RequestsForOneKeyShareAScriptCallAndStayExact) {
  Gateway gateway{redis.block() + zone("key=$uri rate=150/1h"), limited};
  std::vector<HttpClient> clients;
  for (int i = 0; i < 200; ++i) ASSERT_EQ(clients.emplace_back(gateway.port()).get(fmt::format("/{}", i)).status, 200);
  const long long before = redis.calls("evalsha");

  // Frozen, it finds all the requests waiting at once, however slowly this test sends them.
  gateway.process().freeze();
  for (auto& client : clients) client.start({.target = "/hot"});
  gateway.process().thaw();

  std::vector<int> remaining;
  for (auto& client : clients) {
    const Response response = client.read_response();
    EXPECT_THAT(response.status, AnyOf(200, 429));
    if (response.status == 200) remaining.push_back(std::stoi(response.header("X-RateLimit-Remaining")));
  }
  EXPECT_EQ(remaining.size(), 150U);
  EXPECT_EQ(std::set(remaining.begin(), remaining.end()).size(), 150U) << "each request has its own place in the count";
  EXPECT_THAT(redis.calls("evalsha") - before, AllOf(Gt(0), Lt(50)));
}

TEST_F(RateLimit, ExactlyTenPassOverTwoGateways) {
  const std::string http = redis.block("connections 2;") + zone("key=$remote_addr rate=10/1h");
  Gateway first{http, limited, {.main = "worker_processes 2;"}};
  Gateway second{http, limited, {.main = "worker_processes 2;"}};
  std::vector<HttpClient> clients;
  clients.reserve(200);
  for (int i = 0; i < 200; ++i) clients.emplace_back((i % 2 == 0 ? first : second).port());
  for (auto& client : clients) client.start({});
  std::multiset<int> statuses;
  for (auto& client : clients) statuses.insert(client.read_response().status);
  EXPECT_EQ(statuses.count(200), 10U);
  EXPECT_EQ(statuses.count(429), 190U);
}

TEST_F(RateLimit, ASteadyLoadUnderTheLimitIsNeverRefusedAsKeysExpire) {
  Gateway gateway{redis.block() + zone("key=a rate=3000/s") + zone("key=a rate=3000/s align=clock", "clock") +
                      "access_log off; keepalive_requests 10000;",
                  std::string{limited} + "location /clock { rate_limit clock; respond 200; }"};
  const auto end = std::chrono::steady_clock::now() + 3500ms;
  in_parallel(2, [&](int role) {
    HttpClient client = gateway.connect();
    int windows = 0;
    for (int i = 0; i < 3000 && (windows < 2 || std::chrono::steady_clock::now() < end); ++i) {
      const Response response = client.get(role == 0 ? "/" : "/clock");
      ASSERT_EQ(response.status, 200);
      if (response.header("X-RateLimit-Remaining") == "2999") ++windows;
      pace(2ms);
    }
    EXPECT_GE(windows, 2);
  });
}

TEST_F(RateLimit, AScriptFlushIsUnseenAndChargesOnce) {
  Gateway gateway{redis.block() + zone("key=a rate=10/1h"), limited};
  for (const char* remaining : {"9", "8", "7"}) {
    const Response response = gateway.get("/");
    EXPECT_EQ(response.status, 200);
    EXPECT_EQ(response.header("X-RateLimit-Remaining"), remaining);
    redis.command({"SCRIPT", "FLUSH"});
  }
}

TEST_F(RateLimit, AScriptFlushUnderLoadLosesAndDoublesNothing) {
  Gateway gateway{redis.block() + zone("key=$uri rate=1000/1h"), limited};
  in_parallel(9, [&](int role) {
    HttpClient client = gateway.connect();
    for (int used = 1; used <= 50; ++used) {
      if (role == 0) {
        if (used == 10) redis.command({"SCRIPT", "FLUSH"});
        client.get("/");
      } else {
        ASSERT_EQ(client.get(fmt::format("/{}", role)).header("X-RateLimit-Remaining"), std::to_string(1000 - used));
      }
    }
  });
}

TEST_F(RateLimit, TwoBlocksAtOneAddressKeepToTheirDatabases) {
  Gateway gateway{redis.block("database 1;", "one") + redis.block("database 2;", "two") + zone("key=a rate=2/1h", "a") +
                      zone("key=a rate=2/1h", "b"),
                  R"(location /one { rate_limit a; respond 200; }
                     location /two { redis_use two; rate_limit b; respond 200; })"};
  EXPECT_THAT(gateway.statuses("/one", 3), ElementsAre(200, 200, 429));
  EXPECT_THAT(gateway.statuses("/two", 3), ElementsAre(200, 200, 429));
  EXPECT_THAT(redis.keys(1), AllOf(Contains(HasSubstr(":a:")), Not(Contains(HasSubstr(":b:")))));
  EXPECT_THAT(redis.keys(2), AllOf(Contains(HasSubstr(":b:")), Not(Contains(HasSubstr(":a:")))));
  EXPECT_THAT(redis.keys(0), IsEmpty());
}

TEST_F(RateLimit, AForgedForwardedLineBuysNoNewBudget) {
  Gateway gateway{redis.block() + zone("key=$remote_addr rate=2/1h") +
                      "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For; real_ip_recursive on;",
                  limited};
  const auto status = [&](const char* forged, const char* real) {
    return gateway.get("/", {{"X-Forwarded-For", forged}, {"X-Forwarded-For", real}}).status;
  };
  EXPECT_EQ(status("198.51.100.1", "192.0.2.7"), 200);
  EXPECT_EQ(status("198.51.100.2", "192.0.2.7"), 200);
  EXPECT_EQ(status("198.51.100.3", "192.0.2.7"), 429);
  EXPECT_EQ(status("198.51.100.3", "192.0.2.8"), 200);
}

}  // namespace
}  // namespace sluice::test
