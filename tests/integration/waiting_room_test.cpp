// The waiting room, by itself and tied to a sale.

#include <deque>
#include <set>
#include <span>

#include "support/any_redis.hpp"
#include "support/browser.hpp"
#include "support/config_check.hpp"
#include "support/harness.hpp"
#include "support/sales.hpp"
#include "support/signer.hpp"
#include "support/visitors.hpp"

namespace sluice::test {
namespace {

const std::string routes = sale_routes + R"(
    location /      { waiting_room drop; rate_limit site; respond 200 inside; }
    location /leave { waiting_room drop; proxy_pass http://backend; }
    location /other { waiting_room other; respond 200; })";

class Rooms {
 protected:
  void open(const std::string& redis_block, const std::string& options) {
    http_ = redis_block + backend.upstream() +
            "access_log off; rate_limit_zone site key=all rate=100000/1h; waiting_room_zone other active=1;" +
            "waiting_room_zone drop " + options + ';';
    gateways.emplace_back(http_, routes, GatewayOptions{.main = "worker_processes 2;"});
    gateways.emplace_back(http_, routes);
  }
  Gateway& any() { return gateways[turn_++ % 2]; }
  std::string about(const std::string& field) { return any().admin("GET", "rooms/drop").json("/data/" + field); }
  std::vector<std::string> visit_all(std::span<Visitor> visitors) {
    std::vector<std::string> standings;
    for (Visitor& visitor : visitors) standings.push_back(visitor.visit(any()));
    return standings;
  }
  AssertionResult stand(std::span<Visitor> visitors, const std::vector<std::string>& wanted) {
    std::vector<std::string> seen;
    return eventually([&] { return (seen = visit_all(visitors)) == wanted; })
               ? AssertionSuccess()
               : AssertionFailure() << PrintToString(seen);
  }
  Response claim_as(Visitor& visitor, const std::string& user) { return visitor.ask(any(), claim_request(user)); }

  Backend backend{replies({.headers = {{"Waiting-Room", "leave"}}})};
  std::deque<Gateway> gateways;
  std::array<Visitor, 5> people;

 private:
  std::string http_;
  std::atomic<std::size_t> turn_ = 0;
};

class Room : public AnyRedis, protected Rooms {};
SLUICE_ON_ANY_REDIS(Room);

TEST_P(Room, VisitorsAreServedInOrderHoweverOftenTheyAsk) {
  open(block(), "active=2");
  EXPECT_THAT(visit_all(people), ElementsAre("in", "in", "1", "2", "3"));
  for (int i = 0; i < 50; ++i) ASSERT_EQ(people[4].visit(any()), "3");
  const Response reply = people[2].ask(any());
  EXPECT_EQ(reply.status, 429);
  EXPECT_GT(std::stoi(reply.header("Retry-After")), 0);
  EXPECT_GT(std::stoi(reply.json("/data/wait_seconds")), 60);
  EXPECT_EQ(about("inside") + about("waiting"), "23");
  EXPECT_EQ(any().admin("GET", "limits/site?key=all").json("/data/used"), "2");

  EXPECT_EQ(people[0].ask(any(), {"GET", "/leave"}).header("Waiting-Room"), absent);
  EXPECT_TRUE(stand(std::span{people}.subspan(1), {"in", "in", "1", "2"}));
  EXPECT_EQ(people[0].visit(any()), "3");
}

TEST_P(Room, ACrowdAtOnceGetsEachPlaceAndPositionOnce) {
  open(block(), "active=10");
  std::vector<std::string> standings(100);
  in_parallel(100, [&](int i) { standings[i] = Visitor{}.visit(any()); });
  EXPECT_THAT(standings, Contains("in").Times(10));
  EXPECT_EQ(std::set(standings.begin(), standings.end()).size(), 91U);
  EXPECT_THAT(standings, Contains("90"));
}

TEST_P(Room, ThoseWhoLeaveOrIdleDoNotStallIt) {
  open(block(), "active=1 session=2s grace=1s");
  ASSERT_THAT(visit_all(people), ElementsAre("in", "1", "2", "3", "4"));
  ASSERT_TRUE(eventually([&] { return people[0].visit(any()) == "in" && people[4].visit(any()) == "1"; }));
  EXPECT_TRUE(throughout(2500ms, [&] { return people[0].visit(any()) == "in" && people[4].visit(any()) == "1"; }));
  ASSERT_TRUE(people[4].reaches(any(), "in"));
  EXPECT_THAT(visit_all(std::span{people}.first(2)), ElementsAre("1", "2"));
}

TEST_P(Room, PollsAndAdmittedRequestsCostNoCallToRedis) {
  open(block(), "active=1");
  visit_all(people);
  const long long before = calls("evalsha");
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 300; ++i) {
    ASSERT_EQ(people[0].ask(any(), {"GET", "/", {{"Waiting-Room", "poll"}}}).status, 204);
    ASSERT_EQ(people[1].visit(any()), "1");
  }
  EXPECT_LT(calls("evalsha") - before, 20 + (std::chrono::steady_clock::now() - start) / 25ms);
}

TEST_P(Room, EarlyComersAreShuffledAndLaterOnesQueueBehind) {
  open(block(), fmt::format("active=1 opens={}", std::time(nullptr) + 4));
  std::vector<Visitor> early(30);
  EXPECT_THAT(visit_all(early), Each("null"));
  ASSERT_TRUE(eventually([&] { return about("state") == "open"; }));
  EXPECT_EQ(people[0].visit(any()), "30");
  std::vector<std::string> in_arrival_order{"in"};
  for (int position = 1; position < 30; ++position) in_arrival_order.push_back(std::to_string(position));
  const std::vector<std::string> standings = visit_all(early);
  EXPECT_THAT(standings, AllOf(UnorderedElementsAreArray(in_arrival_order), Ne(in_arrival_order)));
  EXPECT_EQ(visit_all(early), standings);
}

TEST_P(Room, WithASaleReturnedStockGoesToTheNextInLine) {
  open(block(), "active=10 sale=drop");
  put_sale(gateways[0], R"({"total":2,"hold_seconds":2})");
  ASSERT_TRUE(eventually([&] { return about("state") == "open"; }));
  ASSERT_THAT(visit_all(people), ElementsAre("in", "in", "1", "2", "3"));
  EXPECT_EQ(verdict(claim_as(people[2], "cy")), "403 not_admitted");
  EXPECT_EQ(verdict(claim(any(), "stranger")), "403 not_admitted");
  const std::string sold = claim_as(people[0], "ann").json("/data/token");
  EXPECT_EQ(use(any(), "confirm", "ann", sold), "200");
  EXPECT_EQ(verdict(claim_as(people[0], "friend")), "403 not_admitted");
  EXPECT_EQ(verdict(claim_as(people[1], "bob")), "200");

  ASSERT_TRUE(people[2].reaches(any(), "in"));
  EXPECT_EQ(verdict(claim_as(people[1], "bob")), "403 not_admitted");
  EXPECT_THAT(visit_all(people), ElementsAre("in", "3", "in", "1", "2"));
  EXPECT_EQ(use(any(), "confirm", "cy", claim_as(people[2], "cy").json("/data/token")), "200");
  ASSERT_TRUE(people[3].reaches(any(), "sold_out"));
  EXPECT_TRUE(Visitor{}.reaches(any(), "sold_out"));
  any().admin("POST", "sales/drop/orders/" + sold + "/refund");
  EXPECT_TRUE(stand(std::span{people}.subspan(3), {"in", "1"}));
}

class OneRoom : public Test {
 protected:
  RedisServer redis{{"--appendonly", "yes", "--appendfsync", "always"}};
};
class WaitingRoom : public OneRoom, protected Rooms {};

TEST_F(WaitingRoom, ATicketCannotBeForgedOrMoved) {
  open(redis.block(), "active=1");
  ASSERT_EQ(people[0].visit(any(), "/other"), "in");
  ASSERT_EQ(people[1].visit(any()), "in");
  people[0].cookie = replace_all(people[0].cookie, "other", "drop");
  people[2].cookie = people[1].cookie;
  people[2].cookie.back() = people[1].cookie.back() == '0' ? '1' : '0';
  EXPECT_THAT(visit_all(std::span{people}.first(3)), ElementsAre("1", "in", "2"));
}

TEST_F(WaitingRoom, AnOutageCostsNobodyAPlaceAndLetsNobodyIn) {
  open(redis.block("timeout 300ms;"), "active=2 session=3s grace=3s");
  ASSERT_THAT(visit_all(people), ElementsAre("in", "in", "1", "2", "3"));
  ASSERT_THAT(visit_all(people), ElementsAre("in", "in", "1", "2", "3"));
  redis.kill();
  const std::vector<std::string> before{"in", "in", "1", "2", "3"};
  EXPECT_TRUE(throughout(4500ms, [&] { return visit_all(people) == before; }));
  EXPECT_EQ(Visitor{}.visit(any()), "redis_unavailable");
  redis.start();
  EXPECT_TRUE(throughout(3000ms, [&] { return visit_all(people) == before; }));
  EXPECT_TRUE(Visitor{}.reaches(any(), "4"));
}

TEST_F(WaitingRoom, TheOperatorMayChooseToLetEveryoneInDuringAnOutage) {
  open(redis.block(), "active=1 on_error=allow");
  ASSERT_THAT(visit_all(std::span{people}.first(2)), ElementsAre("in", "1"));
  redis.kill();
  EXPECT_TRUE(stand(people, {"in", "in", "in", "in", "in"}));
}

TEST_F(WaitingRoom, TheOperatorSteersItOverTheFleet) {
  open(redis.block(), "active=10 admit=1/1h");
  ASSERT_THAT(visit_all(people), ElementsAre("in", "1", "2", "3", "4"));
  EXPECT_EQ(any().admin("PATCH", "rooms/drop", R"({"admit":"2/1h"})").json("/data/admit"), "2/60m");
  EXPECT_TRUE(stand(people, {"in", "in", "1", "2", "3"}));
  any().admin("PATCH", "rooms/drop", R"({"admit":"off","active":3})");
  EXPECT_TRUE(stand(people, {"in", "in", "in", "1", "2"}));
  EXPECT_EQ(any().admin("PATCH", "rooms/drop", R"({"paused":true,"active":null})").json("/data/inside"), "3");
  EXPECT_TRUE(eventually([&] { return people[3].ask(any()).json("/data/state") == "paused"; }));
  any().admin("PATCH", "rooms/drop", R"({"paused":false})");
  EXPECT_TRUE(stand(people, {"in", "in", "in", "in", "in"}));
  for (const char* body : {R"({"active":-1})", R"({"admit":"fast"})", R"({"session":5})"})
    EXPECT_TRUE(is_error(any().admin("PATCH", "rooms/drop", body), 400)) << body;
  EXPECT_TRUE(is_error(any().admin("GET", "rooms/nope"), 404));
  EXPECT_EQ(any().metric(R"(sluice_waiting_room_inside{room="drop"})"), 5);
}

TEST_F(WaitingRoom, ClientsThatKeepNoCookiesCannotFillTheQueue) {
  open(redis.block(), "active=1 max_waiting=100");
  ASSERT_THAT(visit_all(std::span{people}.first(2)), ElementsAre("in", "1"));
  EXPECT_THAT(gateways[0].statuses("/", 500), Each(429));
  EXPECT_EQ(about("waiting"), "51");
  people[2].visit(gateways[0]);
  EXPECT_EQ(people[2].visit(gateways[0]), "52");
  EXPECT_EQ(about("waiting"), "52");
}

TEST_F(WaitingRoom, AShopperWhoNeverClaimsGivesWay) {
  open(redis.block(), "active=10 sale=drop claim_within=1s");
  put_sale(gateways[0], R"({"total":1})");
  ASSERT_TRUE(eventually([&] { return about("state") == "open"; }));
  ASSERT_EQ(people[0].visit(any()), "in");
  EXPECT_TRUE(stand(std::span{people}.first(2), {"1", "in"}));
}

TEST_F(OneRoom, AKeyHasOnePlaceWithOrWithoutCookies) {
  const Signer signer{"HS256"};
  const std::string http = redis.block() + R"(auth_jwt_key_file keys; rate_limit_zone site key=all rate=3/1h;
      waiting_room_zone drop active=1 key=$jwt_claim_sub;)";
  const std::string server = observed + R"(auth_jwt shop; waiting_room drop;
      location / { rate_limit site; respond 200; } location /leave { add_header Waiting-Room leave; respond 200; })";
  const GatewayOptions options{.files = {{"keys", signer.jwks()}}};
  const Gateway first{http, server, options};
  const Gateway second{http, server, options};
  const auto as = [&signer](const char* user) {
    return Visitor{{{"Authorization", "Bearer " + signer.sign(fmt::format(R"({{"sub":"{}","exp":4e9}})", user))}}};
  };
  Visitor ann = as("ann");
  EXPECT_EQ(ann.visit(first), "in");
  for (int i = 0; i < 10; ++i) EXPECT_EQ(as("bob").visit(first), "1");
  Visitor thief = as("eve");
  thief.cookie = ann.cookie;
  EXPECT_EQ(thief.visit(first), "2");
  EXPECT_EQ(as("ann").visit(second, "/leave"), "in");
  EXPECT_TRUE(eventually([&] { return as("bob").visit(second, "/leave") == "in"; }));
  EXPECT_TRUE(eventually([&] { return ann.visit(first) == "1"; }));
}

TEST_F(OneRoom, ItWorksBesideACacheErrorPagesAndAJoinLimit) {
  const Backend backend{replies({.headers = {{"Cache-Control", "max-age=60"}}, .body = "page"})};
  const Gateway gateway{redis.block() + backend.upstream() + R"(rate_limit_zone joins key=$remote_addr rate=3/1h;
          waiting_room_zone drop active=2 join_limit=joins page=own.html;)",
                        R"(waiting_room drop; error_page 404 429 = /; location /missing { respond 404; }
         location / { cache key=$uri ttl=1h; proxy_pass http://backend; })",
                        {.files = {{"own.html", "\xef\xbb\xbf<style>a{b{}}</style>{{ position }} {{state}}"}}}};
  std::array<Visitor, 4> people;
  const Response first = people[0].ask(gateway, {"GET", "/missing"});
  EXPECT_EQ(first.body + first.header("Cache-Control"), "pageprivate, no-cache");
  people[1].ask(gateway);
  const Response hit = people[1].ask(gateway);
  EXPECT_EQ(hit.header("X-Cache") + hit.header("Set-Cookie"), std::string{"HIT"} + absent);
  EXPECT_NE(people[0].cookie, people[1].cookie);
  const Response page = people[2].ask(gateway, {"GET", "/", {{"Accept", "text/html"}}});
  EXPECT_EQ(page.body, "<style>a{b{}}</style>1 waiting");
  EXPECT_EQ(page.header("Refresh"), page.header("Retry-After"));
  EXPECT_EQ(people[3].visit(gateway), "rate_limited");
  EXPECT_EQ(people[2].visit(gateway), "1");
}

TEST_F(WaitingRoom, ThePageIsInTheVisitorsLanguageAndNeedsNoScript) {
  open(redis.block(), fmt::format("active=1 opens={}", std::time(nullptr) + 7230));
  const auto page = [&](const char* languages) {
    return people[0].ask(any(), {"GET", "/", {{"Accept", "text/html"}, {"Accept-Language", languages}}}).body;
  };
  EXPECT_THAT(page("fr, en;q=0.8, zh;q=0.5"),
              AllOf(HasSubstr("We open soon"), HasSubstr(">2:00:"),
                    ContainsRegex("<noscript><meta http-equiv=\"refresh\" content=\"[0-9]+\"")));
  EXPECT_THAT(page("en;q=0.8, zh-CN"), AllOf(HasSubstr("即将开始"), HasSubstr(R"(lang="zh-Hans")")));
}

TEST(TicketDrop, ABrowserWaitsIsLetInAndBuys) {
  const std::string text = read_file(source_path("config/examples/ticket-drop.conf"));
  const Gateway gateway{
      WholeFile{replace_all(replace_all(text, ":8080", ":@PORT@"), ":9000", fmt::format(":{}", free_port()))}};
  Browser browser{fmt::format("http://localhost:{}/#top", gateway.port()), 390, 700};
  ASSERT_TRUE(browser.shows("We open soon"));
  gateway.admin("PATCH", "rooms/drop", R"({"active":0})");
  gateway.admin("PUT", "sales/concert", R"({"items":{"adult":{"total":1},"child":{"total":1}}})");
  ASSERT_TRUE(browser.shows("Your position\n1")) << browser.text();
  EXPECT_EQ(browser.evaluate("return document.documentElement.scrollWidth <= innerWidth"), "true");
  browser.photograph("waiting");
  gateway.admin("PATCH", "rooms/drop", R"({"active":null})");
  browser.fill("Name", std::string{"ann"} + Browser::enter);
  ASSERT_TRUE(browser.shows("You have bought")) << browser.text();
  EXPECT_EQ(gateway.get("/api/sale").json("/data/items/child/remaining"), "0");
  ASSERT_TRUE(Visitor{}.reaches(gateway, "sold_out"));
  browser.open(fmt::format("http://localhost:{}/again", gateway.port()));
  EXPECT_TRUE(browser.shows("Sold out"));
  EXPECT_EQ(browser.complaints(), "");
}

TEST(WaitingRoomDirective, MistakesAreRefusedByName) {
  for (const auto& [options, cause] : Headers{{"session=1m", "active"},
                                              {"active=1 admit=5", "100/1m"},
                                              {"active=1 opens=noon", "offset"},
                                              {"active=1 sale=drop", "seckill_token"},
                                              {"active=1 key=all", "variable"},
                                              {"active=1 join_limit=none", "rate_limit_zone"},
                                              {"active=1 grace=0", "1s"}})
    EXPECT_THAT(refusal_of("waiting_room_zone drop " + options + ";", "waiting_room drop;"), HasSubstr(cause));
}

TEST(RoomBesideOtherFeatures, ASubrequestTakesNoTicketAndARedirectedReplyStillLeaves) {
  const Backend backend{[](Call& call) {
    if (call.request.target == "/done")
      return call.reply({.headers = {{"Waiting-Room", "leave"}, {"X-Accel-Redirect", "/thanks"}}});
    call.reply({});
  }};
  const Gateway gateway{backend.upstream() + "waiting_room_zone drop active=1;", R"(waiting_room drop;
      location / { auth_request /check; proxy_pass http://backend; }
      location = /check { internal; proxy_pass http://backend; }
      location = /thanks { internal; proxy_pass http://backend; }
      location = /early { return 200; }
      location /admin/ { waiting_room off; admin; })"};
  Visitor visitor;
  EXPECT_EQ(visitor.ask(gateway, {"GET", "/"}).status, 200);
  EXPECT_EQ(gateway.admin("GET", "rooms/drop").json("/data/joined"), "1");
  EXPECT_EQ(visitor.ask(gateway, {"GET", "/done"}).status, 200);
  EXPECT_TRUE(eventually([&] { return gateway.admin("GET", "rooms/drop").json("/data/inside") == "0"; }));
  EXPECT_TRUE(gateway.logs_error(R"("waiting_room")"));
}

}  // namespace
}  // namespace sluice::test
