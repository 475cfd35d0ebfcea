// Sales with several items, refunds, and sales that are idle.

#include <random>

#include "support/any_redis.hpp"
#include "support/harness.hpp"
#include "support/json.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

const std::string routes = sale_routes + R"(
    location = /basket { seckill_token sale=drop user=$json_user items=$json_items; }
    location = /order {
      seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm;
      proxy_set_header X-Items $seckill_items;
      proxy_pass http://backend;
    })";

class Basket : public AnyRedis {
 protected:
  Response take(const std::string& user, const std::string& items) const {
    return gateway.post("/basket", fmt::format(R"({{"user":"{}","items":{}}})", user, items));
  }
  std::string ledger_of(const std::string& item) const {
    const Response sale = gateway.admin("GET", "sales/drop");
    const auto count = [&](const char* name) { return sale.json("/data/items/" + item + '/' + name); };
    return count("available") + ' ' + count("held") + ' ' + count("confirmed");
  }
  Response on_order(const std::string& token, const char* action) const {
    return gateway.admin("POST", "sales/drop/orders/" + token + '/' + action);
  }

  Backend backend{replies({500})};
  Gateway gateway{block() + backend.upstream(), routes};
};
SLUICE_ON_ANY_REDIS(Basket);

TEST_P(Basket, IsTakenWholeOrNotAtAllWithinEveryCap) {
  put_sale(gateway, R"({"items":{"adult":{"total":10,"per_user":2},"child":{"total":3}},"per_user":4})");
  const Response first = take("ann", R"({"adult":1,"child":2})");
  EXPECT_EQ(first.json("/data/quantity") + first.json("/data/items"), R"(3{"adult":1,"child":2})");
  const Response short_of_one = take("bob", R"({"adult":1,"child":2})");
  EXPECT_EQ(verdict(short_of_one), "410 all_held");
  EXPECT_THAT(short_of_one.json("/msg"), StartsWith("child"));
  EXPECT_EQ(verdict(take("bob", R"({"child":4})")), "410 sold_out");
  EXPECT_EQ(verdict(take("bob", R"({"adult":3})")), "409 already_claimed");
  EXPECT_EQ(verdict(take("ann", R"({"adult":1,"child":1})")), "409 already_claimed");
  EXPECT_EQ(verdict(take("bob", R"({"adult":1,"vip":1})")), "400 unknown_item");
  EXPECT_EQ(verdict(claim(gateway, "bob")), "400 items_required");
  for (const char* items : {"[1]", "{}", R"({"adult":-1})", R"({"adult":1.5})", R"({"adult":0})"})
    EXPECT_TRUE(is_error(take("bob", items), 400)) << items;
  EXPECT_EQ(ledger_of("adult") + ", " + ledger_of("child") + ", " + ledger(gateway), "9 1 0, 1 2 0, 10 3 0");
}

TEST_P(Basket, ItemsAreRestockedAndRemovedOneByOne) {
  put_sale(gateway, R"({"items":{"adult":{"total":1},"child":{"total":1}}})");
  ASSERT_EQ(verdict(take("ann", R"({"adult":1})")), "200");
  for (const auto& [body, refusal] : Headers{{R"({"items":{"adult":null}})", "409 total_too_low"},
                                             {R"({"total":9})", "409 total_of_items"},
                                             {R"({"items":{"vip":{}}})", "400 total_required"}})
    EXPECT_EQ(verdict(gateway.admin("PUT", "sales/drop", body)), refusal);
  put_sale(gateway, R"({"items":{"adult":{"total":5},"child":null}})");
  EXPECT_EQ(ledger(gateway), "4 1 0");
  EXPECT_EQ(verdict(take("ann", R"({"adult":1})")), "409 already_claimed");
}

TEST_P(Basket, AnUncertainOrderIsSettledEitherWayAndARefundIsPosted) {
  const Backend webhook{replies({})};
  put_sale(gateway,
           fmt::format(R"({{"items":{{"adult":{{"total":2}}}},"notify_url":"http://{}"}})", webhook.address()));
  std::vector<std::string> tokens;
  for (const char* user : {"ann", "bob"}) {
    tokens.push_back(take(user, R"({"adult":1})").json("/data/token"));
    EXPECT_EQ(verdict(on_order(tokens.back(), "refund")), "404 order_not_found");
    ASSERT_EQ(gateway.request(token_request("order", user, tokens.back())).status, 500);
  }
  EXPECT_EQ(backend.last_request().header("X-Items"), R"({"adult":1})");
  EXPECT_EQ(verdict(take("cy", R"({"adult":1})")), "410 sold_out");
  EXPECT_EQ(verdict(on_order(tokens[0], "confirm")), "200");
  EXPECT_EQ(gateway.admin("GET", "sales/drop/orders?state=uncertain").json("/data/orders/0/user"), "bob");
  in_parallel(10, [&](int) { EXPECT_EQ(on_order(tokens[1], "refund").json("/data/state"), "refunded"); });
  EXPECT_EQ(ledger_of("adult"), "1 0 1");
  EXPECT_EQ(verdict(on_order(tokens[1], "confirm")), "409 refunded");
  EXPECT_EQ(use(gateway, "confirm", "bob", tokens[1]), "409 refunded");
  const Response orders = gateway.admin("GET", "sales/drop/orders?limit=2");
  EXPECT_EQ(orders.json("/data/total") + orders.json("/data/orders/0/uncertain") +
                orders.json("/data/orders/1/refunded") + orders.json("/data/next_cursor"),
            "2falsetruenull");
  ASSERT_TRUE(webhook.receives(3));
  std::vector<std::string> messages;
  for (const Request& request : webhook.requests())
    messages.push_back(request.header("Webhook-Id") + ' ' + json_at(request.body, "/type"));
  EXPECT_THAT(messages, UnorderedElementsAre(tokens[0] + " order.confirmed", tokens[1] + " order.confirmed",
                                             tokens[1] + "-refund order.refunded"));
  EXPECT_EQ(verdict(take("cy", R"({"adult":1})")), "200");
}

TEST_P(Basket, ASeededMixAgreesWithAModelForEachItem) {
  put_sale(gateway, R"({"items":{"0":{"total":15,"per_user":3},"1":{"total":8,"per_user":3}}})");
  struct Hold {
    std::size_t user;
    std::string token;
    std::array<int, 2> units;
    bool is_confirmed;
  };
  std::vector<Hold> holds;
  const auto sum = [&holds](std::size_t item, const auto& counts) {
    int total = 0;
    for (const Hold& hold : holds) total += counts(hold) ? hold.units.at(item) : 0;
    return total;
  };
  const std::array totals{15, 8};
  std::minstd_rand random{18};
  for (int step = 0; step < 250; ++step) {
    if (holds.empty() || random() % 2 == 0) {
      Hold hold{random() % 8, "", {static_cast<int>(1 + random() % 2), static_cast<int>(random() % 3)}, false};
      bool fits = true;
      for (const std::size_t item : {0, 1}) {
        fits = fits && hold.units.at(item) + sum(item, [](const Hold&) { return true; }) <= totals.at(item) &&
               hold.units.at(item) + sum(item, [&](const Hold& other) { return other.user == hold.user; }) <= 3;
      }
      const Response response =
          take(std::to_string(hold.user), fmt::format(R"({{"0":{},"1":{}}})", hold.units[0], hold.units[1]));
      ASSERT_EQ(response.status == 200, fits) << response.body;
      hold.token = response.json("/data/token");
      if (fits) holds.push_back(hold);
    } else if (const auto hold = holds.begin() + static_cast<long>(random() % holds.size());
               !hold->is_confirmed && random() % 2 == 0) {
      hold->is_confirmed = use(gateway, "confirm", std::to_string(hold->user), hold->token) == "200";
    } else {
      ASSERT_EQ(hold->is_confirmed ? verdict(on_order(hold->token, "refund"))
                                   : use(gateway, "cancel", std::to_string(hold->user), hold->token),
                "200");
      holds.erase(hold);
    }
    const std::size_t item = step % 2;
    const int held = sum(item, [](const Hold& hold) { return !hold.is_confirmed; });
    const int confirmed = sum(item, [](const Hold& hold) { return hold.is_confirmed; });
    ASSERT_EQ(ledger_of(std::to_string(item)),
              fmt::format("{} {} {}", totals.at(item) - held - confirmed, held, confirmed));
  }
}

TEST(IdleSales, CostRedisNoWrite) {
  const RedisServer redis;
  const Gateway gateway{redis.block(), sale_routes};
  for (int i = 0; i < 200; ++i) gateway.admin("PUT", fmt::format("sales/{}", i), R"({"total":5})");
  const std::string soon = std::to_string((std::time(nullptr) + 3600) * 1000);
  ASSERT_TRUE(eventually([&] {
    return redis.command({"ZCOUNT", "sluice:sale:1:all:{sales}:due", "-inf", soon}).number() == 0;
  }));
  const long long before = redis.calls("zadd") + redis.calls("hmget");
  EXPECT_TRUE(throughout(3500ms, [&] { return redis.calls("zadd") + redis.calls("hmget") == before; }));
}

}  // namespace
}  // namespace sluice::test
