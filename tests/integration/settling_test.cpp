// Costs that are reserved before a request and corrected after it.

#include <atomic>
#include <random>

#include "support/any_redis.hpp"
#include "support/consumers.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string zones = R"(
    rate_limit_zone budget key=$arg_k rate=1000/300d cost=$arg_reserve settle=$upstream_http_x_cost history=9d;
    rate_limit_zone other key=$arg_k rate=1/1h;
    rate_limit_zone bytes key=all rate=10/1h cost=0 settle=$body_bytes_sent;)";
const std::string routes = observed + R"(
    location / { rate_limit budget; proxy_pass http://backend; }
    location /both { rate_limit budget other; proxy_pass http://backend; }
    location /nowhere { rate_limit budget; proxy_pass http://unix:/nowhere; }
    location /bytes { rate_limit bytes; respond 200 1234567; })";

// The backend's own records. A call costs what its X-Cost says.
struct Provider {
  void serve(Call& call) {
    const std::string cost = call.request.header("X-Cost");
    if (call.request.header("X-Hold") != absent) call.hold();
    if (cost == absent) return call.reply({});
    charged += std::stoi(cost);
    call.reply({.headers = {{"X-Cost", cost}}});
  }

  std::atomic<long> charged = 0;
  Backend backend{[this](Call& call) { serve(call); }};
};

Request spending(int reserved, int real, const std::string& path = "/") {
  return {"POST", fmt::format("{}?k=ann&reserve={}", path, reserved), {{"X-Cost", std::to_string(real)}}};
}

class Settling : public Test {
 protected:
  std::string http() const { return redis.block("timeout 500ms;") + provider.backend.upstream() + zones; }
  AssertionResult is_charged(long amount) const {
    const AssertionResult counted = count_becomes(gateway, "budget", "ann", amount);
    return counted ? usage_becomes(gateway, "budget?key=ann", amount) : counted;
  }

  RedisServer redis{{"--appendonly", "yes", "--appendfsync", "always"}};
  Provider provider;
  Gateway gateway{http(), routes};
};

TEST_F(Settling, TheReservationIsCorrectedEvenIntoDebt) {
  gateway.request(spending(500, 7));
  ASSERT_TRUE(is_charged(7));
  EXPECT_EQ(gateway.request(spending(994, 1)).status, 429);
  gateway.request(spending(10, 2500));
  ASSERT_TRUE(is_charged(2507));
  const Response refused = gateway.request(spending(0, 0));
  EXPECT_EQ(refused.status, 429);
  EXPECT_GT(std::stol(refused.header("Retry-After")), 599 * 86'400);
}

TEST_F(Settling, WithNoValueTheReservationStandsOnlyIfTheBackendWasReached) {
  gateway.post("/?k=ann&reserve=40", "");
  ASSERT_TRUE(is_charged(40));
  EXPECT_EQ(gateway.request(spending(300, 1, "/nowhere")).status, 502);
  EXPECT_EQ(gateway.request(spending(100, 1, "/both")).status, 200);
  EXPECT_EQ(gateway.request(spending(100, 1, "/both")).status, 429);
  EXPECT_TRUE(is_charged(41));
}

TEST_F(Settling, ACallIsNotFreeWhenItsClientLeavesOrItsGatewayDies) {
  Request request = spending(100, 5);
  request.headers.emplace_back("X-Hold", "1");
  HttpClient leaving = gateway.connect();
  leaving.start(request);
  ASSERT_TRUE(provider.backend.receives(1));
  leaving.reset();
  ASSERT_THAT(gateway.access_lines(1), Contains(HasSubstr(" 499 ")));
  HttpClient staying = gateway.connect();
  staying.start(request);
  ASSERT_TRUE(provider.backend.receives(2));
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  gateway.start();
  EXPECT_TRUE(is_charged(200));
  for (const std::string& key : redis.keys())
    EXPECT_TRUE(contains(key, ":format:") || redis.command({"PTTL", key}).number() > 0) << key;
}

TEST_F(Settling, AnOutageNeitherLosesNorRepeatsUsage) {
  Request running = spending(100, 5);
  running.headers.emplace_back("X-Hold", "1");
  HttpClient client = gateway.connect();
  client.start(running);
  ASSERT_TRUE(provider.backend.receives(1));
  redis.freeze();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(gateway.request(spending(50, 3)).status, 200);
  provider.backend.release();
  EXPECT_EQ(client.read_response().status, 200);
  redis.thaw();
  ASSERT_TRUE(is_charged(20));
  redis.kill();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(gateway.request(spending(50, 2)).status, 200);
  EXPECT_EQ(gateway.reload(http(), routes).status, 0);
  redis.start();
  EXPECT_TRUE(is_charged(30));
}

TEST_F(Settling, ABanThatOnlyRunningRequestsCausedEndsWithThem) {
  ASSERT_EQ(gateway.reload(replace_all(http(), "history=9d", "ban=1h"), routes).status, 0);
  Request running = spending(1000, 0);
  running.headers.emplace_back("X-Hold", "1");
  HttpClient client = gateway.connect();
  client.start(running);
  ASSERT_TRUE(provider.backend.receives(1));
  EXPECT_EQ(gateway.request(spending(1, 0)).status, 429);
  provider.backend.release();
  EXPECT_TRUE(eventually([&] { return gateway.request(spending(1, 0)).status == 200; }));
}

TEST_F(Settling, BytesAreCountedWithNoReservation) {
  EXPECT_EQ(gateway.get("/bytes").status, 200);
  ASSERT_TRUE(count_becomes(gateway, "bytes", "all", 7));
  EXPECT_EQ(gateway.get("/bytes").status, 200);
  ASSERT_TRUE(count_becomes(gateway, "bytes", "all", 14));
  EXPECT_EQ(gateway.get("/bytes").status, 429);
}

TEST_F(Settling, ScriptsReserveAndSettleInRequestsTimersAndTheLogPhase) {
  ASSERT_EQ(gateway
                .reload(http(), observed + R"(
      location /request { content_by_lua_block {
        local sluice = require "sluice"
        ngx.print(sluice.limit("budget", "ann", 900), sluice.settle("budget", 1), select(2, sluice.settle("budget", 2)))
      } }
      location /timer { content_by_lua_block {
        ngx.timer.at(0, function()
          local sluice = require "sluice"
          if sluice.limit("budget", "ann", 900) then sluice.settle("budget", 20) end
          sluice.limit("budget", "ann", 300)
        end)
      } }
      location /log { respond 200; log_by_lua_block { require("sluice").limit("budget", "ann", 4000) } })")
                .status,
            0);
  EXPECT_EQ(gateway.get("/request").body, "truetrueno_reservation");
  ASSERT_TRUE(is_charged(1));
  gateway.get("/timer");
  ASSERT_TRUE(is_charged(321));
  gateway.get("/log");
  EXPECT_TRUE(is_charged(4321));
}

class SharedBudget : public AnyRedis {};
SLUICE_ON_ANY_REDIS(SharedBudget);

TEST_P(SharedBudget, ParallelCallsPassItOnlyByWhatTheyCostBeyondTheirReservations) {
  Provider provider;
  const std::string http = block() + provider.backend.upstream() + zones;
  const Gateway gateways[] = {Gateway{http, routes, {.main = "worker_processes 2;"}}, Gateway{http, routes}};
  std::atomic<long> excess = 0;
  in_parallel(200, [&](int client) {
    std::minstd_rand random(client + 1);
    for (int i = 0; i < 3; ++i) {
      const int real = static_cast<int>(random() % 12);
      if (gateways[client % 2].request(spending(10, real)).status == 200) excess += std::max(0, real - 10);
    }
  });
  EXPECT_THAT(provider.charged.load(), AllOf(Gt(400), Le(1000 + excess)));
  EXPECT_TRUE(usage_becomes(gateways[0], "budget", provider.charged));
  EXPECT_TRUE(count_becomes(gateways[1], "budget", "ann", provider.charged));
}

}  // namespace
}  // namespace sluice::test
