// How an order reaches the backend, and what survives a failure.

#include <iostream>
#include <set>

#include "support/json.hpp"
#include "support/redis_sentinels.hpp"
#include "support/sales.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

const std::string order_routes = sale_routes + R"(
    proxy_set_header X-Quantity $seckill_quantity;
    location = /look  { seckill_check sale=$arg_sale user=$arg_user token=$arg_token; proxy_pass http://backend; }
    location = /order { seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm; proxy_pass http://backend; }
    location = /brief {
        seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm;
        seckill_order_timeout 2s;
        proxy_pass http://backend;
    }
    location = /sorry {
        seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm;
        proxy_pass http://backend;
        error_page 502 =200 /apology;
    }
    location = /detour {
        seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm;
        error_page 404 405 = @app;
    }
    location @app { proxy_pass http://backend; }
    location = /apology { return 200 sorry; })";

class Order : public Test {
 protected:
  Order() {
    put_sale(gateway, R"({"total":3,"per_user":2})");
    token = win(gateway, "ann", 2);
  }
  Response order(std::string_view route = "order") const { return gateway.request(token_request(route, "ann", token)); }
  std::string uncertain() const { return gateway.admin("GET", "sales/drop/orders").json("/data/orders/0/uncertain"); }

  Script script = held;
  RedisServer redis;
  Backend backend{[this](Call& call) { script(call); }};
  Gateway gateway{redis.block() + backend.upstream(), order_routes};
  std::string token;
};

TEST_F(Order, OnlyTheUsersLiveTokenPasses) {
  backend.release();
  EXPECT_EQ(use(gateway, "look", "bob", token), "403 bad_token");
  EXPECT_EQ(use(gateway, "look", "ann", token), "200");
  EXPECT_EQ(use(gateway, "cancel", "ann", token), "200");
  EXPECT_EQ(use(gateway, "look", "ann", token), "409 cancelled");
  ASSERT_THAT(backend.requests(), SizeIs(1));
  EXPECT_EQ(backend.last_request().header("X-Quantity"), "2");
}

TEST_F(Order, ParallelUsesReachTheBackendOnce) {
  HttpClient first = gateway.connect();
  first.start(token_request("order", "ann", token));
  ASSERT_TRUE(backend.receives(1));
  in_parallel(10, [&](int) { EXPECT_EQ(verdict(order()), "409 order_in_progress"); });
  EXPECT_EQ(use(gateway, "cancel", "ann", token), "409 order_in_progress");
  backend.release();
  EXPECT_EQ(first.read_response().status, 200);
  EXPECT_EQ(ledger(gateway), "1 0 2");
  EXPECT_EQ(uncertain(), "false");
  EXPECT_EQ(verdict(order()), "409 already_confirmed");
  EXPECT_THAT(backend.requests(), SizeIs(1));
}

TEST_F(Order, ARefusedOrUnsentOrderCanBeTriedAgain) {
  script = replies({.status = 402});
  EXPECT_THAT((std::vector{order().status, order().status}), Each(402));
  backend.stop();
  EXPECT_EQ(order().status, 502);
  EXPECT_EQ(order("sorry").body, "sorry");
  EXPECT_EQ(ledger(gateway), "1 2 0");
  EXPECT_EQ(use(gateway, "cancel", "ann", token), "200");
}

TEST_F(Order, AnUnknownAnswerKeepsTheStockSold) {
  script = [](Call& call) { call.close(); };
  EXPECT_EQ(order().status, 502);
  EXPECT_EQ(ledger(gateway), "1 0 2");
  EXPECT_EQ(uncertain(), "true");
}

TEST_F(Order, IsSeenThroughAfterTheClientLeaves) {
  HttpClient client = gateway.connect();
  client.start(token_request("order", "ann", token));
  ASSERT_TRUE(backend.receives(1));
  client.reset();
  backend.release();
  EXPECT_TRUE(ledger_becomes(gateway, "1 0 2"));
  EXPECT_EQ(uncertain(), "false");
}

TEST_F(Order, LapsesAsUncertainIfItsGatewayDies) {
  HttpClient client = gateway.connect();
  client.start(token_request("brief", "ann", token));
  ASSERT_TRUE(backend.receives(1));
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  gateway.start();
  EXPECT_TRUE(ledger_becomes(gateway, "1 0 2"));
  EXPECT_EQ(uncertain(), "true");
}

TEST_F(Order, IsPostedSignedUntilTheBackendTakesIt) {
  std::atomic<int> status = 503;
  script = [&](Call& call) { call.reply({.status = status}); };
  put_sale(gateway,
           fmt::format(R"({{"notify_url":"http://{}/in","notify_secret":"sixteen-byte-key"}})", backend.address()));
  ASSERT_EQ(use(gateway, "confirm", "ann", token), "200");
  const auto about = [&](const std::string& field) {
    return gateway.admin("GET", "sales/drop").json("/data/" + field);
  };
  ASSERT_TRUE(eventually([&] { return about("notify_error") == "status 503"; }));
  EXPECT_TRUE(gateway.logs_error("did not reach its notify_url"));
  EXPECT_EQ(verdict(gateway.admin("DELETE", "sales/drop")), "409 orders_undelivered");
  EXPECT_THAT(gateway.admin("GET", "sales/drop").body, Not(HasSubstr("sixteen")));
  status = 204;
  ASSERT_TRUE(eventually([&] { return about("undelivered") == "0"; }));

  const Request sent = backend.last_request();
  EXPECT_EQ(json_at(sent.body, "/id"), token);
  EXPECT_EQ(json_at(sent.body, "/quantity"), "2");
  const Outcome digest = run({"sh", "-c", "openssl dgst -sha256 -hmac sixteen-byte-key -binary | base64"},
                             {.input = token + '.' + sent.header("Webhook-Timestamp") + '.' + sent.body});
  EXPECT_EQ(sent.header("Webhook-Signature"), "v1," + lines(digest.out).at(0));
  backend.stop();
}

TEST(SaleOnThePrivateRedis, SurvivesAKill) {
  Gateway gateway{"", sale_routes};
  put_sale(gateway, R"({"total":2})");
  const std::string token = claim(gateway, "ann", "key").json("/data/token");
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  gateway.start();
  EXPECT_TRUE(ledger_becomes(gateway, "1 1 0"));
  EXPECT_EQ(claim(gateway, "ann", "key").json("/data/token"), token);
}

TEST(SaleWithAuthentication, TellsAUserTheTokenThatTheyHold) {
  const Signer signer{"HS256"};
  const RedisServer redis;
  const Gateway gateway{redis.block() + "auth_jwt_key_file keys.json;",
                        "location = /claim { auth_jwt shop; seckill_token sale=drop user=$jwt_claim_sub; }" + observed,
                        {.files = {{"keys.json", signer.jwks()}}}};
  put_sale(gateway, R"({"total":2})");
  const Headers ann{{"Authorization", "Bearer " + signer.sign(R"({"sub":"ann","exp":4070908800})")}};
  const Response first = gateway.post("/claim", "", ann);
  const Response second = gateway.post("/claim", "", ann);
  EXPECT_EQ(verdict(second), "409 already_claimed");
  EXPECT_EQ(second.json("/data/token"), first.json("/data/token"));
}

// A buyer's client: it goes on to the next gateway until it has an answer that stands.
class Shopper {
 public:
  Shopper(const std::vector<int>& ports, std::size_t first) : ports_(ports), at_(first) {}

  Response insist(const Request& request) {
    for (int tries = 0; tries < 1000; ++tries, ++at_, client_.reset(), pace()) {
      try {
        if (!client_) client_.emplace(ports_[at_ % ports_.size()]);
        if (Response response = client_->request(request); response.status != 503) return response;
      } catch (const std::runtime_error&) {
        ++interruptions;
      }
    }
    throw std::runtime_error{"no gateway answered"};
  }

  int interruptions = 0;

 private:
  const std::vector<int>& ports_;
  std::size_t at_;
  std::optional<HttpClient> client_;
};

TEST(SaleInAFleet, AHundredThousandBuyersGetExactlyTheThousandUnits) {
  const RedisServer redis;
  Backend backend{replies({})};
  const std::string http = redis.block() + "access_log off;";
  Gateway first{http, sale_routes}, second{http, sale_routes}, doomed{http, sale_routes};
  put_sale(first, fmt::format(R"({{"total":1000,"notify_url":"http://{}/"}})", backend.address()));
  const std::vector<int> ports{first.port(), second.port(), doomed.port()};
  std::atomic<int> buyers = 0, interruptions = 0;
  std::mutex mutex;
  std::set<std::string> promised;
  std::jthread crowd{[&] {
    in_parallel(24, [&](int place) {
      Shopper shopper{ports, static_cast<std::size_t>(place)};
      for (int buyer = 0; (buyer = buyers++) < 100'000;) {
        const std::string user = std::to_string(buyer);
        const Response response = shopper.insist(claim_request(user, "key"));
        if (response.status == 410) continue;
        const std::string token = response.json("/data/token");
        EXPECT_EQ(verdict(shopper.insist(token_request("confirm", user, token))), "200") << response.body;
        const std::scoped_lock lock{mutex};
        promised.insert(user + ' ' + token);
      }
      interruptions += shopper.interruptions;
    });
  }};
  while (buyers < 300) pace();
  EXPECT_EQ(doomed.stop(SIGKILL), 128 + SIGKILL);
  doomed.start();
  crowd.join();

  EXPECT_GT(interruptions, 0);
  EXPECT_EQ(ledger(doomed), "0 0 1000");
  ASSERT_TRUE(eventually([&] { return first.admin("GET", "sales/drop").json("/data/undelivered") == "0"; }, 30s));
  std::set<std::string> delivered;
  for (const Request& sent : backend.requests())
    delivered.insert(json_at(sent.body, "/user") + ' ' + json_at(sent.body, "/id"));
  EXPECT_THAT(promised, SizeIs(1000));
  EXPECT_EQ(delivered, promised);
}

// The sale's min_replicas, and whether the replica is cut off for the last of the claims.
class SaleFailover : public TestWithParam<std::tuple<int, bool>> {};
INSTANTIATE_TEST_SUITE_P(Sentinel, SaleFailover, Combine(Values(0, 1), Bool()));

TEST_P(SaleFailover, LosesNoAcknowledgedWin) {
  const auto [min_replicas, is_cut_off] = GetParam();
  RedisSentinels redis;
  const Gateway gateway{redis.block("timeout 1s;") + "access_log off;", sale_routes};
  put_sale(gateway, fmt::format(R"({{"total":100000,"min_replicas":{}}})", min_replicas));
  redis.synchronise();
  std::mutex mutex;
  Headers wins;
  std::atomic<int> asked = 0, unknown = 0;
  std::atomic<bool> stopping = false;
  std::jthread crowd{[&] {
    in_parallel(16, [&](int) {
      HttpClient client = gateway.connect();
      for (; !stopping && asked < 50'000; pace()) {
        const std::string user = std::to_string(asked++);
        const Response response = client.request(claim_request(user));
        unknown += verdict(response) == "503 outcome_unknown" ? 1 : 0;
        const std::scoped_lock lock{mutex};
        if (response.status == 200) wins.emplace_back(user, response.json("/data/token"));
      }
    });
  }};
  EXPECT_TRUE(eventually([&] { return asked > 500; }));
  if (is_cut_off) {
    redis.replica.command({"CONFIG", "SET", "masterauth", "wrong"});
    redis.primary.command({"CLIENT", "KILL", "TYPE", "replica"});
    const int until = asked + 500;
    EXPECT_TRUE(eventually([&] { return asked > until || unknown > 16; }));
  }
  redis.primary.kill();
  stopping = true;
  crowd.join();

  ASSERT_TRUE(
      eventually([&] { return gateway.admin("PUT", "sales/drop", R"({"min_replicas":0})").status == 200; }, 60s));
  const auto lost = std::ranges::count_if(
      wins, [&](const auto& one) { return use(gateway, "confirm", one.first, one.second) != "200"; });
  EXPECT_THAT(wins, SizeIs(Ge(400)));
  EXPECT_EQ(lost, 0);
  EXPECT_TRUE(!is_cut_off || unknown > 0);
}

TEST(ReplicatedSale, ClaimsShareTheirWaitForAReplica) {
  RedisSentinels redis;
  const Gateway gateway{redis.block("timeout 10s;") + "access_log off;", sale_routes};
  constexpr int buyers = 100;
  put_sale(gateway, R"({"total":100,"min_replicas":1})");
  redis.synchronise();
  redis.replica.freeze();
  std::deque<HttpClient> clients;
  for (int i = 1; i <= buyers; ++i) clients.emplace_back(gateway.port()).start(claim_request(std::to_string(i)));
  ASSERT_TRUE(ledger_becomes(gateway, "0 100 0"));
  EXPECT_FALSE(clients.front().readable());
  redis.replica.thaw();
  for (HttpClient& client : clients) EXPECT_EQ(verdict(client.read_response()), "200");
  EXPECT_LT(redis.primary.calls("wait"), buyers / 2);
}

TEST_F(Order, IsSettledByTheBackendThatAnErrorPageLeadsTo) {
  script = [](Call& call) { call.reply({.status = call.backend.requests().size() == 1 ? 402 : 200}); };
  EXPECT_EQ(order("detour").status, 402);
  EXPECT_EQ(order("detour").status, 200);
  EXPECT_EQ(verdict(order("detour")), "409 already_confirmed");
  EXPECT_EQ(uncertain(), "false");
}

TEST_F(Order, IsNotPlacedByAPreflightOrAHead) {
  for (const char* method : {"OPTIONS", "HEAD"}) {
    Request request = token_request("order", "ann", token);
    request.method = method;
    EXPECT_EQ(gateway.request(request).status, 405);
  }
  EXPECT_THAT(backend.requests(), IsEmpty());
  EXPECT_EQ(ledger(gateway), "1 2 0");
}

}  // namespace
}  // namespace sluice::test
