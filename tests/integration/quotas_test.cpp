// Rates from variables, calendar periods, bans, delays and the usage report.

#include "support/any_redis.hpp"
#include "support/config_check.hpp"
#include "support/consumers.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string zones = R"(
    map $arg_plan $rate { small 2/month; large 5/month; broken lots; default unlimited; }
    rate_limit_zone plan  key=$arg_k rate=$rate timezone=Asia/Tokyo history=40d STORE;
    rate_limit_zone ban   key=$arg_k rate=1/300ms ban=1h STORE;
    rate_limit_zone queue key=$arg_k rate=2/s burst=1 algorithm=token_bucket delay=1200ms STORE;
    rate_limit_zone slots key=$arg_k max=$arg_max algorithm=concurrency delay=10s STORE;)";
const std::string routes = observed + R"(
    location /plan  { rate_limit plan; respond 200; }
    location /ban   { rate_limit ban; respond 200; }
    location /queue { rate_limit queue; respond 200; }
    location /slots { rate_limit slots; proxy_pass http://backend; })";

class Quotas : public AnyRedis {
 protected:
  Backend backend{held};
  Gateway gateway{
      block() + backend.upstream() + replace_all(zones, "STORE", GetParam() == "local" ? "store=local" : ""), routes};
};
INSTANTIATE_TEST_SUITE_P(On, Quotas, Values("standalone", "cluster", "local"),
                         [](const auto& test) { return test.param; });

TEST_P(Quotas, UsageSurvivesAChangeOfPlan) {
  EXPECT_THAT(gateway.statuses("/plan?k=a&plan=small", 3), ElementsAre(200, 200, 429));
  const Response unlimited = gateway.get("/plan?k=a");
  EXPECT_EQ(unlimited.status, 200);
  EXPECT_EQ(unlimited.header("X-RateLimit-Limit"), absent);
  EXPECT_THAT(gateway.statuses("/plan?k=a&plan=large", 3), ElementsAre(200, 200, 429));
  EXPECT_EQ(gateway.admin("GET", "limits/plan?key=a").json("/data/limit"), "5");
  EXPECT_EQ(gateway.get("/plan?k=a&plan=broken").json("/error"), "bad_rate");
  EXPECT_TRUE(usage_becomes(gateway, "plan?key=a", 5));
}

TEST_P(Quotas, AMonthEndsOnTheFirstInItsTimeZone) {
  const long reset = std::stol(gateway.get("/plan?k=a&plan=small").header("X-RateLimit-Reset"));
  const std::time_t in_tokyo = std::time(nullptr) + reset + 9 * 3600L + 30;
  std::tm parts{};
  gmtime_r(&in_tokyo, &parts);
  EXPECT_EQ(fmt::format("{} {}:{}", parts.tm_mday, parts.tm_hour, parts.tm_min), "1 0:0");
}

TEST_P(Quotas, ABanOutlastsItsWindowAndIsListedAndLifted) {
  ASSERT_TRUE(eventually([&] { return gateway.get("/ban?k=a").status == 429; }));
  EXPECT_TRUE(throughout(700ms, [&] { return std::stoi(gateway.get("/ban?k=a").header("Retry-After")) > 3500; }));
  gateway.admin("PUT", "limits/ban?key=b", R"({"limit":0})");
  gateway.admin("PUT", "limits/ban?key=c", R"({"limit":9})");
  EXPECT_THAT(gateway.admin("GET", "limits/ban/overrides").body,
              AllOf(HasSubstr(R"("key":"a","kind":"ban")"), HasSubstr(R"("key":"b","kind":"block")"),
                    HasSubstr(R"("key":"c","kind":"override")")));
  gateway.admin("DELETE", "limits/ban?key=a");
  EXPECT_EQ(gateway.get("/ban?k=a").status, 200);
}

TEST_P(Quotas, RequestsWaitTheirTurnUpToTheDelay) {
  std::vector<HttpClient> clients;
  std::generate_n(std::back_inserter(clients), 8, [this] { return gateway.connect(); });
  const auto start = std::chrono::steady_clock::now();
  for (HttpClient& client : clients) client.start({"GET", "/queue?k=a"});
  std::vector<int> statuses;
  statuses.reserve(clients.size());
  for (HttpClient& client : clients) statuses.push_back(client.read_response().status);
  EXPECT_THAT(statuses, AllOf(Contains(200).Times(Ge(3)), Contains(429).Times(Ge(3))));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 990ms);
}

TEST_P(Quotas, RequestsWaitForASlot) {
  std::vector<HttpClient> clients;
  for (int i = 0; i < 4; ++i) clients.emplace_back(gateway.connect()).start({"GET", "/slots?k=a&max=2"});
  ASSERT_TRUE(backend.receives(2));
  EXPECT_TRUE(throughout(200ms, [&] { return backend.requests().size() == 2; }));
  backend.release();
  for (HttpClient& client : clients) EXPECT_EQ(client.read_response().status, 200);
}

TEST_P(Quotas, TheReportIsPagedAndItsFileIsSafeInASpreadsheet) {
  for (int i = 0; i < 30; ++i) gateway.statuses(fmt::format("/plan?k=k{}", i), 2);
  gateway.get("/plan?k=%3Dcmd,x");
  ASSERT_TRUE(usage_becomes(gateway, "plan?by=month", 61));
  int total = 0;
  int pages = 0;
  for (std::string cursor; cursor != "null" && pages < 200; ++pages) {
    const Response page = gateway.admin("GET", "usage/plan?limit=7&cursor=" + cursor);
    total += std::stoi(page.json("/data/total"));
    cursor = page.json("/data/next_cursor");
  }
  EXPECT_EQ(total, 61);
  EXPECT_GT(pages, 3);
  const std::string today = gateway.admin("GET", "usage/plan").json("/data/today");
  const std::string file = gateway.admin("GET", "usage/plan?format=csv&from=" + today).body;
  EXPECT_THAT(file,
              AllOf(HasSubstr("key,day,used\r\n"), HasSubstr("\nk7," + today + ",2\r\n"), HasSubstr("\"'=cmd,x\"")));
  EXPECT_EQ(lines(file).size(), 32U);
  EXPECT_EQ(gateway.admin("GET", "usage/plan?from=2020-01&to=2020-02").json("/data/total"), "0");
  for (const char* query : {"from=soon", "by=year", "from=2030-02-01&to=2030-01-01", "cursor=x"})
    EXPECT_TRUE(is_error(gateway.admin("GET", fmt::format("usage/plan?{}", query)), 400)) << query;
  EXPECT_EQ(gateway.admin("GET", "usage/ban").json("/error"), "no_history");
}

TEST(Quota, UsageFromAnOutageIsAllWrittenByAGatewayThatStopsJustAfterIt) {
  RedisServer redis;
  Gateway gateway{redis.block() +
                      "access_log off; keepalive_requests 1000000; rate_limit_zone z key=$arg_k rate=9/month "
                      "history=9d on_error=allow;",
                  "location / { rate_limit z; respond 200; }"};
  redis.kill();
  constexpr int keys = 35'000;
  in_parallel(2, [&](int first) {
    HttpClient client = gateway.connect();
    for (int key = first; key < keys; key += 2) ASSERT_EQ(client.get(fmt::format("/?k={}", key)).status, 200);
  });
  redis.start();
  ASSERT_TRUE(eventually([&] { return redis.calls("hincrby") > 1000; }));
  ASSERT_EQ(gateway.stop(), 0);
  EXPECT_THAT(redis.keys(), Contains(HasSubstr("usage")).Times(keys));
}

TEST(Quota, OptionsThatCannotWorkAreRefusedByName) {
  for (const auto& [options, cause] : Headers{{"rate=5/1M align=clock", "/month"},
                                              {"rate=5/day timezone=Mars/Base", "time zone"},
                                              {"rate=5/s timezone=UTC", "timezone="},
                                              {"rate=5/s algorithm=sliding_window delay=1s", "delay="},
                                              {"rate=5/s delay=2h", "1h"},
                                              {"rate=$status", "$status"},
                                              {"max=5 algorithm=concurrency settle=1", "settle="}})
    EXPECT_THAT(refusal_of("rate_limit_zone z key=all " + options + ";", "rate_limit z;"), HasSubstr(cause));
}

}  // namespace
}  // namespace sluice::test
