// Claims, holds and the ledger, on one Redis and on Cluster.

#include <map>
#include <random>

#include "support/load.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

class Sale : public AnyRedis {
 protected:
  std::string http() const { return block() + "access_log off;"; }
  double refused_locally() const { return gateway.metric(R"(sluice_seckill_claims_total{result="refused_locally"})"); }

  bool is_refused_locally(const std::string& refusal) const {
    return eventually([&] {
      const double before = refused_locally();
      return verdict(claim(gateway, "stranger")) == refusal && refused_locally() > before;
    });
  }

  Gateway gateway{http(), sale_routes, {.main = "worker_processes 1;"}};
};
SLUICE_ON_ANY_REDIS(Sale);

TEST_P(Sale, AHundredClicksOfOneUserTakeOneUnit) {
  put_sale(gateway, R"({"total":10})");
  const Gateway other{http(), sale_routes};
  std::vector<std::string> verdicts(100);
  in_parallel(100, [&](int i) { verdicts[i] = verdict(claim(i % 2 ? gateway : other, "ann")); });
  EXPECT_THAT(verdicts, AllOf(Contains("200").Times(1), Contains("409 already_claimed").Times(99)));
  EXPECT_EQ(ledger(gateway), "9 1 0");
  EXPECT_THAT(claim(gateway, "ann").body, Not(HasSubstr("token"))) << "the route does not authenticate";
}

TEST_P(Sale, ARetryGetsTheSameTokenEvenAfterSellingOut) {
  put_sale(gateway, R"({"total":2,"per_user":2})");
  const Response first = claim(gateway, "ann", "try-1");
  EXPECT_THAT(first.json("/data/token"), MatchesRegex("[0-9a-f]{32}"));
  EXPECT_EQ(first.json("/data/remaining"), "1");
  EXPECT_EQ(claim(gateway, "ann", "try-1").body, first.body);
  EXPECT_EQ(ledger(gateway), "1 1 0");
  EXPECT_NE(claim(gateway, "bob", "try-1").json("/data/token"), first.json("/data/token"));
  ASSERT_TRUE(is_refused_locally("410 all_held"));
  EXPECT_EQ(claim(gateway, "ann", "try-1").body, first.body);
}

TEST_P(Sale, ALapsedHoldGoesToTheNextBuyer) {
  put_sale(gateway, R"({"total":1,"hold_seconds":2})");
  const std::string late = win(gateway, "ann");
  const Response refused = claim(gateway, "bob");
  EXPECT_EQ(verdict(refused), "410 all_held");
  EXPECT_THAT(refused.header("Retry-After"), AnyOf("1", "2"));
  put_sale(gateway, R"({"hold_seconds":300})");
  Response won;
  ASSERT_TRUE(eventually([&] { return (won = claim(gateway, "bob")).status == 200; }));
  EXPECT_EQ(use(gateway, "confirm", "ann", late), "410 hold_expired");
  EXPECT_EQ(use(gateway, "confirm", "bob", won.json("/data/token")), "200");
  EXPECT_EQ(ledger(gateway), "0 0 1");
  EXPECT_EQ(verdict(claim(gateway, "cy")), "410 sold_out");
}

TEST_P(Sale, AConfirmedOrderIsDeliveredAfterItsGatewayIsKilled) {
  std::atomic<bool> accepts = false;
  Backend backend{[&](Call& call) { accepts ? call.reply({}) : call.stall(); }};
  put_sale(gateway, fmt::format(R"({{"total":1,"notify_url":"http://{}/orders"}})", backend.address()));
  const std::string token = win(gateway, "ann");
  ASSERT_EQ(use(gateway, "confirm", "ann", token), "200");
  ASSERT_TRUE(backend.receives(1));
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  accepts = true;
  const Gateway other{http(), sale_routes};
  ASSERT_TRUE(eventually([&] { return other.admin("GET", "sales/drop").json("/data/undelivered") == "0"; }, 30s));
  EXPECT_THAT(backend.requests(), SizeIs(Ge(2)));
  EXPECT_EQ(backend.last_request().header("Webhook-Id"), token);
}

TEST_P(Sale, HoldsOutliveTheSalesEndAndSettleOnce) {
  put_sale(gateway, R"({"total":5})");
  const std::string kept = win(gateway, "ann");
  const std::string dropped = win(gateway, "bob");
  put_sale(gateway, R"({"ends_at":"2020-01-01T00:00:00Z"})");
  EXPECT_EQ(verdict(claim(gateway, "cy")), "403 ended");
  EXPECT_EQ(use(gateway, "confirm", "bob", kept), "403 bad_token");
  for (int repeat = 0; repeat < 2; ++repeat) {
    EXPECT_EQ(use(gateway, "confirm", "ann", kept), "200");
    EXPECT_EQ(use(gateway, "cancel", "bob", dropped), "200");
  }
  EXPECT_EQ(use(gateway, "cancel", "ann", kept), "409 already_confirmed");
  EXPECT_EQ(use(gateway, "confirm", "bob", dropped), "409 cancelled");
  EXPECT_EQ(ledger(gateway), "4 0 1");
}

TEST_P(Sale, RaisingTheTotalUnderLoadReopensEveryGateway) {
  put_sale(gateway, R"({"total":50,"hold_seconds":0})");
  const Gateway other{http(), sale_routes};
  Load load{{gateway.port(), other.port()}, {.request = [](int n) { return claim_request(std::to_string(n)); }}};
  for (int total = 50; total < 200; total += 50) {
    ASSERT_TRUE(ledger_becomes(gateway, fmt::format("0 0 {}", total)));
    ASSERT_TRUE(load.advances());
    put_sale(other, fmt::format(R"({{"total":{}}})", total + 50));
  }
  ASSERT_TRUE(ledger_becomes(gateway, "0 0 200"));
  EXPECT_THAT(load.stop(), ElementsAre(Pair(200, 200), Key(410)));
  EXPECT_EQ(verdict(gateway.admin("PUT", "sales/drop", R"({"total":199})")), "409 total_too_low");
  put_sale(other, R"({"total":202})");
  for (const Gateway* node : {&std::as_const(gateway), &other})
    EXPECT_TRUE(eventually([&] { return claim(*node, fmt::format("on {}", node->port())).status == 200; }));
}

TEST_P(Sale, LargeNumbersAreDifferentUsers) {
  put_sale(gateway, R"({"total":5})");
  for (const char* user : {"9007199254740992", "9007199254740993"})
    EXPECT_EQ(gateway.post("/claim?sale=drop", fmt::format(R"({{"user":{},"quantity":1}})", user)).status, 200);
  EXPECT_EQ(verdict(claim(gateway, "9007199254740993")), "409 already_claimed");
}

TEST_P(Sale, TheCrowdIsAnsweredWithoutRedisUntilTheSaleOpens) {
  EXPECT_EQ(verdict(claim(gateway, "ann")), "404 sale_not_found");
  put_sale(gateway, R"({"total":1,"starts_at":"2099-01-01T00:00:00Z"})");
  EXPECT_TRUE(is_refused_locally("403 not_started"));
  EXPECT_EQ(gateway.get("/status?sale=drop").json("/data/starts_at"), "4070908800");
  put_sale(gateway, R"({"starts_at":null,"paused":true})");
  EXPECT_TRUE(is_refused_locally("403 paused"));
  put_sale(gateway, R"({"paused":false})");
  EXPECT_EQ(gateway.get("/status?sale=drop").json("/data/state"), "open");
  EXPECT_EQ(use(gateway, "confirm", "ann", win(gateway, "ann")), "200");
  EXPECT_TRUE(is_refused_locally("410 sold_out"));
}

TEST_P(Sale, ClaimsOfOneTurnShareACall) {
  put_sale(gateway, R"({"total":100})");
  std::vector<HttpClient> clients;
  for (int i = 0; i < 40; ++i) clients.emplace_back(gateway.port()).request(claim_request("ann"));
  const long long before = calls("append");
  gateway.process().freeze();
  for (int i = 0; i < 40; ++i) clients[i].start(claim_request(std::to_string(i)));
  gateway.process().thaw();
  for (int i = 0; i < 40; ++i) EXPECT_EQ(clients[i].read_response().json("/data/remaining"), std::to_string(98 - i));
  EXPECT_LE(calls("append") - before, 2);
}

TEST_P(Sale, BadInputIsNamedAndTakesNothing) {
  put_sale(gateway, R"({"total":5})");
  for (const auto& [body, named] : Headers{{R"({"quantity":1})", "user"},
                                           {R"({"user":"ann"})", "quantity"},
                                           {R"({"user":"ann","quantity":0})", "quantity"},
                                           {R"({"user":"ann","quantity":-1})", "quantity"},
                                           {R"({"user":"ann","quantity":1.5})", "quantity"},
                                           {R"({"quantity":1,"user":")" + repeat("u", 257) + "\"}", "256"},
                                           {R"({"user":)", "JSON"}}) {
    const Response response = gateway.post("/claim?sale=drop", body);
    EXPECT_TRUE(is_error(response, 400)) << body;
    EXPECT_THAT(response.json("/msg"), HasSubstr(named));
  }
  EXPECT_EQ(gateway.get("/claim?sale=drop").status, 405);
  EXPECT_THAT(gateway.admin("PUT", "sales/drop", R"({"totl":1})").json("/msg"), HasSubstr("totl"));
  EXPECT_EQ(verdict(gateway.admin("PUT", "sales/new", "{}")), "400 total_required");
  EXPECT_EQ(ledger(gateway), "5 0 0");
}

TEST(NewSale, ThatIsRefusedLeavesNothingBehind) {
  const Gateway gateway{"", sale_routes};
  for (const char* times : {R"("starts_at":2000000000,"ends_at":1900000000)", R"("starts_at":"2030.01.31")",
                            R"("starts_at":"31.01.2030")", R"("ends_at":"31.01")"}) {
    EXPECT_TRUE(is_error(gateway.admin("PUT", "sales/a", fmt::format(R"({{"total":5,{}}})", times)), 400)) << times;
  }
  put_sale(gateway, R"({"total":5,"starts_at":2000000000.25})");
  EXPECT_EQ(gateway.admin("GET", "sales?limit=1").json("/data/sales/0/starts_at"), "2000000000");
}

TEST_P(Sale, OrdersArePagedAndExportedAndGoWithTheirSale) {
  put_sale(gateway, R"({"total":5,"hold_seconds":0})");
  for (const char* user : {"ann", "=1+1", "cy"}) win(gateway, user);
  EXPECT_EQ(gateway.admin("GET", "sales").json("/data/sales/0/orders"), "3");
  const Response page = gateway.admin("GET", "sales/drop/orders?limit=2");
  EXPECT_EQ(page.json("/data/orders/1/user"), "=1+1");
  const Response rest = gateway.admin("GET", "sales/drop/orders?cursor=" + page.json("/data/next_cursor"));
  EXPECT_EQ(rest.json("/data/orders/0/user"), "cy");
  EXPECT_EQ(rest.json("/data/next_cursor"), "null");
  EXPECT_THAT(lines(gateway.admin("GET", "sales/drop/orders?format=csv").body),
              ElementsAre(HasSubstr("id,sale,user"), HasSubstr(",ann,1,"), HasSubstr("'=1+1"), HasSubstr(",cy,1,")));
  EXPECT_EQ(gateway.admin("DELETE", "sales/drop").status, 200);
  EXPECT_THAT(keys(), Each(Not(HasSubstr("drop"))));
}

TEST_P(Sale, FailsClosedAndNeverRestocksItself) {
  put_sale(gateway, R"({"total":5})");
  for (const RedisServer* server : primaries()) server->command({"FLUSHALL"});
  EXPECT_EQ(verdict(claim(gateway, "ann")), "404 sale_not_found");
  for (RedisServer* server : primaries()) server->kill();
  EXPECT_TRUE(is_error(claim(gateway, "ann"), 503));
}

// What the sale should say, worked out the plain way.
struct Model {
  struct Claim {
    std::string user, token;
    int quantity;
    std::string state = "held";
  };

  int sum(std::string_view state, std::string_view user = "") const {
    int units = 0;
    for (const Claim& one : claims)
      units += one.state == state && (user.empty() || one.user == user) ? one.quantity : 0;
    return units;
  }
  int available() const { return total - sum("held") - sum("confirmed"); }
  bool admits(std::string_view user, int quantity) const {
    return quantity <= available() && sum("held", user) + sum("confirmed", user) + quantity <= 3;
  }
  std::string ledger() const { return fmt::format("{} {} {}", available(), sum("held"), sum("confirmed")); }

  int total = 10;
  std::vector<Claim> claims;
};

TEST_P(Sale, ASeededMixAgreesWithAModel) {
  const std::map<std::string, std::string> refusals{
      {"confirmed", "409 already_confirmed"}, {"cancelled", "409 cancelled"}, {"expired", "410 hold_expired"}};
  put_sale(gateway, R"({"total":10,"per_user":3})");
  Model model;
  std::mt19937 random{6};
  for (int step = 1; step <= 600; ++step) {
    const unsigned move = random() % 10;
    if (step % 200 == 0) {
      put_sale(gateway, fmt::format(R"({{"hold_seconds":1,"total":{}}})", model.total += 2));
      const std::string user = fmt::format("slow{}", step);
      model.claims.push_back({user, win(gateway, user, 2), 2, "expired"});
      put_sale(gateway, R"({"hold_seconds":300})");
      ASSERT_TRUE(ledger_becomes(gateway, model.ledger()));
      ASSERT_EQ(use(gateway, "confirm", user, model.claims.back().token), "410 hold_expired");
    } else if (move < 4 || model.claims.empty()) {
      const std::string user = std::to_string(random() % 30);
      const int quantity = 1 + static_cast<int>(random() % 3);
      const Response response = claim(gateway, user, "", quantity);
      ASSERT_EQ(response.status == 200, model.admits(user, quantity)) << step << response.body;
      if (response.status == 200) model.claims.push_back({user, response.json("/data/token"), quantity});
    } else if (move < 9) {
      Model::Claim& chosen = model.claims[random() % model.claims.size()];
      const std::string wanted = move < 6 ? "confirmed" : "cancelled";
      if (chosen.state == "held") chosen.state = wanted;
      ASSERT_EQ(use(gateway, move < 6 ? "confirm" : "cancel", chosen.user, chosen.token),
                chosen.state == wanted ? "200" : refusals.at(chosen.state));
    } else {
      const int change = static_cast<int>(random() % 7) - 2;
      const bool fits = model.available() + change >= 0;
      const std::string body = fmt::format(R"({{"total":{}}})", model.total + change);
      ASSERT_EQ(gateway.admin("PUT", "sales/drop", body).status, fits ? 200 : 409);
      model.total += fits ? change : 0;
    }
    ASSERT_EQ(ledger(gateway), model.ledger()) << step;
  }
  EXPECT_GT(model.sum("confirmed"), 10);
  EXPECT_GT(model.sum("cancelled"), 10);
}

}  // namespace
}  // namespace sluice::test
