// `limit_req` and `limit_conn`, on one gateway and with `sync` over a fleet.

#include "support/config_check.hpp"
#include "support/harness.hpp"
#include "support/parity.hpp"
#include "support/redis_server.hpp"

namespace sluice::test {
namespace {

TEST(NginxLimits, BurstsZonesAndDryRunsGiveNginxsAnswers) {
  expect_same_answers(R"(
    limit_req_zone $arg_k zone=a:1m rate=1r/m;
    limit_req_zone $arg_j zone=b:1m rate=1r/m;
    limit_req_zone all zone=c:1m rate=1r/m;
    server {
      listen 127.0.0.1:@PORT@;
      add_header X-Limit $limit_req_status always;
      proxy_intercept_errors on;
      location /one   { limit_req zone=a; proxy_pass http://backend; }
      location /burst { limit_req zone=a burst=2 nodelay; limit_req_status 429; proxy_pass http://backend; }
      location /two   { limit_req zone=a burst=1 nodelay; limit_req zone=b; proxy_pass http://backend; }
      location /asks  { add_header X-A a; auth_request /check; proxy_pass http://backend; }
      location /both  { limit_req zone=b; auth_request /check; proxy_pass http://backend; }
      location /check { limit_req zone=c; proxy_pass http://backend; }
      location /dry   { limit_req zone=a burst=1; limit_req_dry_run on; proxy_pass http://backend; }
    })",
                      {{200, "/one?k=1"},
                       {503, "/one?k=1"},
                       {200, "/one?k=2"},
                       {200, "/one"},
                       {200, "/one"},
                       {200, "/burst?k=3"},
                       {200, "/burst?k=3"},
                       {200, "/burst?k=3"},
                       {429, "/burst?k=3"},
                       {200, "/two?k=4&j=1"},
                       {503, "/two?k=4&j=1"},
                       {200, "/two?k=4&j=2"},
                       {503, "/two?k=4&j=3"},
                       {200, "/dry?k=5"},
                       {200, "/dry?k=5"},
                       {200, "/dry?k=5"},
                       {200, "/asks"},
                       {500, "/asks"},
                       {200, "/both?j=9"}});
}

TEST(NginxLimits, RequestsPastTheDelayWaitForTheirTurn) {
  const Gateway gateway{"limit_req_zone all zone=a:1m rate=1r/m;",
                        "location / { limit_req zone=a burst=2 delay=1; respond 200; }"};
  EXPECT_THAT(gateway.statuses("/", 2), Each(200));
  HttpClient waiting = gateway.connect();
  waiting.start({});
  ASSERT_TRUE(gateway.logs_error(R"(delaying request, excess: )"));
  EXPECT_FALSE(waiting.readable(100ms));
  const Response refused = gateway.get("/");
  EXPECT_TRUE(is_error(refused, 503));
  EXPECT_NE(refused.header("Retry-After"), absent);
  EXPECT_TRUE(gateway.logs_error("limiting requests, excess: "));
}

TEST(NginxLimits, ADelayedRequestIsAnsweredInTheEnd) {
  const Gateway gateway{"limit_req_zone all zone=a:1m rate=5r/s;",
                        "location / { limit_req zone=a burst=9; respond 200 $limit_req_status; }"};
  std::atomic<int> delayed = 0;
  in_parallel(5, [&](int) { delayed += gateway.get("/").body == "DELAYED" ? 1 : 0; });
  EXPECT_THAT(delayed.load(), AllOf(Ge(1), Le(4)));
}

TEST(NginxLimits, WithSyncAFleetSharesOneBudgetAndKeepsAShareInAnOutage) {
  RedisServer redis;
  const std::string http = redis.block() + "limit_req_zone $arg_k zone=a:1m rate=1r/m sync;";
  const std::string server = "location / { limit_req zone=a burst=19 nodelay; respond 200; }";
  const Gateway gateways[] = {{http, server}, {http, server}};
  std::atomic<int> passed = 0;
  in_parallel(
      8, [&](int i) { passed += static_cast<int>(std::ranges::count(gateways[i % 2].statuses("/?k=1", 10), 200)); });
  EXPECT_EQ(passed, 20);

  redis.kill();
  EXPECT_THAT(std::ranges::count(gateways[0].statuses("/?k=2", 40), 200), AllOf(Ge(10), Le(20)));
}

TEST(NginxLimits, LimitConnCountsTheRequestsInFlight) {
  const RedisServer redis;
  for (const std::string sync : {"", "sync"}) {
    Backend backend{held};
    const std::string http =
        redis.block() + backend.upstream() + "limit_conn_zone $binary_remote_addr zone=a:1m " + sync + ";";
    const std::string server = "location / { limit_conn a 1; limit_conn_status 429; proxy_pass http://backend; }";
    const Gateway first{http, server};
    const Gateway second{http, server};
    const Gateway& other = sync.empty() ? first : second;
    HttpClient inside = first.connect();
    inside.start({});
    ASSERT_TRUE(backend.receives(1));
    EXPECT_TRUE(is_error(other.get("/"), 429));
    backend.release();
    EXPECT_EQ(inside.read_response().status, 200);
    EXPECT_TRUE(eventually([&] { return other.get("/").status == 200; }));
  }
}

TEST(NginxLimits, MistakesAreRefusedByName) {
  EXPECT_THAT(refusal_of("limit_conn_zone a zone=a:1m;", "limit_req zone=a;"), HasSubstr(R"(is a "limit_conn_zone")"));
  EXPECT_THAT(refusal_of("limit_req_zone a zone=a:1m rate=1r/s on_error=deny;", ""),
              HasSubstr("only for a zone with sync"));
}

}  // namespace
}  // namespace sluice::test
