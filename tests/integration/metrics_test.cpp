// The `metrics` and `health` endpoints.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr auto zone = "rate_limit_zone z key=a rate=2/1h on_error=deny;";
constexpr auto plain_routes = R"(location = /metrics { metrics; }
                                 location = /json { metrics json; }
                                 location = /health { health; }
                                 location /moved { return 302 /; })";
const std::string all_routes = std::string{plain_routes} + "location /api { rate_limit z; proxy_pass http://backend; }";

/// Workers may hand in their counts late.
AssertionResult reaches(const Gateway& gateway, std::string_view series, double value) {
  if (eventually([&] { return gateway.metric(series) == value; })) return AssertionSuccess();
  return AssertionFailure() << series << " is " << gateway.metric(series);
}

TEST(Metrics, RequestsAreCountedByClassOverAllWorkersAndAcrossReloads) {
  Gateway gateway{"", plain_routes, {.main = "worker_processes 4;"}};
  gateway.statuses("/moved", 20);
  gateway.statuses("/missing", 30);
  ASSERT_EQ(gateway.reload(one_server("", plain_routes)).status, 0);
  gateway.get("/..");
  EXPECT_TRUE(reaches(gateway, R"(sluice_requests_total{class="3xx"})", 20));
  EXPECT_TRUE(reaches(gateway, R"(sluice_requests_total{class="4xx"})", 31));
  EXPECT_TRUE(eventually([&] { return gateway.metric(R"(sluice_requests_total{class="2xx"})") > 0; }));
  EXPECT_EQ(gateway.metric(R"(sluice_requests_total{class="5xx"})"), 0);
}

TEST(Metrics, ConnectionsAreCounted) {
  Gateway gateway{"", plain_routes};
  std::vector<HttpClient> clients;
  for (int i = 0; i < 5; ++i) clients.emplace_back(gateway.port()).get("/moved");
  // The connection that asks is one more.
  EXPECT_TRUE(reaches(gateway, "sluice_connections_active", 6));
  clients.clear();
  EXPECT_TRUE(reaches(gateway, "sluice_connections_active", 1));
  EXPECT_GE(gateway.metric("sluice_connections_total"), 7);
}

TEST(Metrics, LimitsRedisAndUpstreamsAreCounted) {
  const RedisServer redis;
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() + zone, all_routes};
  EXPECT_THAT(gateway.statuses("/api", 5), ElementsAre(200, 200, 429, 429, 429));
  EXPECT_TRUE(reaches(gateway, R"(sluice_rate_limit_decisions_total{zone="z",result="passed"})", 2));
  EXPECT_TRUE(reaches(gateway, R"(sluice_rate_limit_decisions_total{zone="z",result="rejected"})", 3));
  EXPECT_TRUE(reaches(gateway, R"(sluice_upstream_requests_total{upstream="backend"})", 2));
  EXPECT_GE(gateway.metric(R"(sluice_redis_calls_total{redis="main"})"), 2);
  EXPECT_EQ(gateway.metric(R"(sluice_redis_failures_total{redis="main"})"), 0);
  EXPECT_EQ(gateway.metric(R"(sluice_upstream_failures_total{upstream="backend"})"), 0);
}

TEST(Metrics, FailuresAreCounted) {
  RedisServer redis;
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() + zone, all_routes};
  backend.stop();
  EXPECT_EQ(gateway.get("/api").status, 502);
  redis.kill();
  EXPECT_EQ(gateway.get("/api").status, 503);
  EXPECT_TRUE(reaches(gateway, R"(sluice_upstream_failures_total{upstream="backend"})", 1));
  EXPECT_TRUE(eventually([&] { return gateway.metric(R"(sluice_redis_failures_total{redis="main"})") > 0; }));
}

TEST(Metrics, TheTextPassesPromtool) {
  const RedisServer redis;
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() + zone, all_routes};
  gateway.statuses("/api", 3);
  const Response response = gateway.get("/metrics");
  EXPECT_THAT(response.header("Content-Type"), StartsWith("text/plain"));
  EXPECT_THAT(response.body, HasSubstr("# TYPE sluice_requests_total counter"));
  const Outcome outcome = run({"promtool", "check", "metrics"}, {.input = response.body});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

TEST(Metrics, TheJsonFormGivesTotals) {
  Gateway gateway{"", plain_routes};
  gateway.statuses("/moved", 7);
  const Response response = gateway.get("/json");
  EXPECT_THAT(response.header("Content-Type"), StartsWith("application/json"));
  EXPECT_EQ(response.json("/code"), "200");
  EXPECT_THAT(response.json("/data/total_requests"), AnyOf("7", "8"));
}

TEST(Health, ReportsRedisAndUpstreamsAndStays200WhenTheyFail) {
  RedisServer redis;
  Backend backend;
  Gateway gateway{redis.block() + backend.upstream() +
                      "rate_limit_zone z key=a rate=100000/1h; admin_token the-token-of-this-test;",
                  all_routes + std::string{"location /admin/ { admin; }"}};
  const auto says = [&](const char* pointer, const char* status) {
    return eventually([&] {
      gateway.get("/api");
      return gateway.get("/health").json(pointer) == status;
    });
  };
  EXPECT_TRUE(says("/data/redis/main/status", "up"));
  EXPECT_TRUE(says("/data/upstreams/backend/status", "up"));
  const Headers as_admin{{"Authorization", "Bearer the-token-of-this-test"}};
  EXPECT_THAT(gateway.get("/health", as_admin).json("/data/upstreams/backend/servers"), HasSubstr(backend.address()));

  redis.kill();
  backend.stop();
  EXPECT_TRUE(says("/data/redis/main/status", "down"));
  EXPECT_TRUE(says("/data/upstreams/backend/status", "down"));
  const Response response = gateway.get("/health");
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(response.json("/code"), "200");

  redis.start();
  const Backend revived{echo, {.port = backend.port()}};
  EXPECT_TRUE(says("/data/redis/main/status", "up"));
  EXPECT_TRUE(says("/data/upstreams/backend/status", "up"));
  EXPECT_EQ(gateway.get("/health").json("/data/status"), "ok");
}

TEST(Metrics, LatenciesAreKeptByRouteUpstreamAndRedisAndClientsAddNoSeries) {
  const RedisServer redis;
  Backend backend;
  Gateway gateway{
      redis.block() + backend.upstream() + "rate_limit_zone z key=$uri rate=9/1h;",
      R"(server_name shop; location ~ "^/api/\w+" { rate_limit z; proxy_pass http://backend; })" + observed};
  const auto visit = [&](int n) { gateway.get(fmt::format("/api/{}", n), {{"Host", fmt::format("h{}", n)}}); };
  visit(0);
  gateway.get("/metrics");
  const std::size_t series = lines(gateway.get("/metrics").body).size();
  for (int n = 1; n < 20; ++n) visit(n);
  const std::string text = gateway.get("/metrics").body;
  EXPECT_EQ(lines(text).size(), series);
  EXPECT_EQ(gateway.metric(R"(sluice_request_duration_seconds_bucket{server="shop",route="~ ^/api/\\w+",le="+Inf"})"),
            20);
  EXPECT_EQ(gateway.metric(R"(sluice_upstream_duration_seconds_count{upstream="backend"})"), 20);
  EXPECT_GT(gateway.metric(R"(sluice_redis_duration_seconds_sum{redis="main"})"), 0);
  const Outcome checked = run({"promtool", "check", "metrics"}, {.input = text});
  EXPECT_EQ(checked.status, 0) << checked.err;
}

}  // namespace
}  // namespace sluice::test
