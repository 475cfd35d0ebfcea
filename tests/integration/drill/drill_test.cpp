// Every feature under load while things break. scripts/drill runs it for longer.

#include <iostream>

#include "integration/drill/crowd.hpp"
#include "support/links.hpp"
#include "support/sales.hpp"

namespace sluice::test::drill {
namespace {

unsigned setting(const char* name, unsigned otherwise) {
  const char* given = std::getenv(name);
  return given != nullptr ? std::stoul(given) : otherwise;
}

Response answered(const Gateway& gateway, const Request& request) {
  Response response;
  EXPECT_TRUE(eventually([&] { return (response = gateway.request(request)).status < 500; })) << request.target;
  return response;
}

Response admin(const Fleet& fleet, std::string method, const std::string& route, std::string body = "") {
  return answered(fleet.gateways[0], {std::move(method),
                                      "/admin/api/" + route,
                                      {{"Authorization", "Bearer the-token-of-the-drill"}},
                                      std::move(body)});
}

// A gateway that has just started, and cannot reach Redis, may take itself to be alone.
void check_limits(const Records& records, const std::set<int>& steps_after_a_kill) {
  EXPECT_THAT(records.admitted, Contains(Pair(Pair("strict", _), limit)));
  for (const auto& [key, admitted] : records.admitted) {
    const auto& [zone, step] = key;
    EXPECT_LE(admitted, zone == "strict" ? limit : (steps_after_a_kill.contains(step) ? 3 : 2) * limit)
        << zone << ", step " << step;
  }
}

void check_sale(const Fleet& fleet, const Records& records, int step) {
  SCOPED_TRACE(fmt::format("the sale of step {}", step));
  std::set<std::string> tokens;
  std::set<std::string> confirmed;
  // Those who got no answer ask again with their key, and so does every winner.
  for (const Records::Claim& claim : records.claims) {
    if (claim.step != step) continue;
    const Response again = answered(fleet.gateways[tokens.size() % 3], claim_request(claim));
    EXPECT_TRUE(claim.token.empty() || again.json("/data/token") == claim.token) << again.body;
    EXPECT_TRUE(!claim.was_confirmed || again.json("/data/state") == "confirmed") << again.body;
    if (again.status != 200) continue;
    EXPECT_TRUE(tokens.insert(again.json("/data/token")).second);
    if (again.json("/data/state") == "confirmed") confirmed.insert(again.json("/data/token"));
  }
  const Response sale = admin(fleet, "GET", fmt::format("sales/{}", step));
  EXPECT_LE(std::ssize(tokens), stock);
  EXPECT_EQ(sale.json("/data/available"), std::to_string(stock - std::ssize(tokens)));
  EXPECT_EQ(sale.json("/data/confirmed"), std::to_string(confirmed.size()));
  EXPECT_EQ(sale.json("/data/held"), std::to_string(tokens.size() - confirmed.size()));
  EXPECT_TRUE(eventually([&] { return std::ranges::includes(fleet.delivered_orders(), confirmed); }, 4 * patience));
}

TEST(Drill, EveryPromiseHoldsThroughEveryFault) {
  const unsigned seed = setting("DRILL_SEED", 1);
  const int steps = static_cast<int>(std::min(setting("DRILL_ROUNDS", 1), 100U) * Fleet::faults.size());
  Fleet fleet{seed};
  for (int step = 0; step < steps; ++step) {
    const std::string sale =
        fmt::format(R"({{"total":{},"hold_seconds":86400,"notify_url":"{}"}})", stock, fleet.webhook());
    ASSERT_EQ(admin(fleet, "PUT", fmt::format("sales/{}", step), sale).status, 200);
  }
  Process& watched = fleet.gateways[0].process();
  Crowd crowd{fleet, seed};
  // A fault lasts for some Redis timeouts, and for enough requests to matter.
  const auto let_run = [&crowd](Duration least, long requests) {
    const long enough = crowd.requests() + requests;
    const auto end = std::chrono::steady_clock::now() + least;
    EXPECT_TRUE(
        eventually([&] { return crowd.requests() > enough && std::chrono::steady_clock::now() > end; }, 4 * patience));
  };
  let_run(1s, 2000);
  const std::size_t memory = watched.rss();
  const std::size_t descriptors = watched.open_descriptors();

  std::mt19937 random{seed};
  auto faults = Fleet::faults;
  std::set<int> steps_after_a_kill;
  for (int step = 0; step < steps; ++step) {
    if (step % faults.size() == 0) std::shuffle(faults.begin(), faults.end(), random);
    const auto& [name, fault] = faults[step % faults.size()];
    std::cout << "step " << step << ": " << name << std::endl;
    const int killed = fleet.gateways_killed;
    crowd.step = step;
    (fleet.*fault)([&] { let_run(800ms, 100); });
    ASSERT_TRUE(fleet.recovers());
    let_run(0ms, 1500);
    if (fleet.gateways_killed > killed) steps_after_a_kill.insert({step, step + 1, step + 2});
  }
  const Records& records = crowd.stop();

  EXPECT_THAT(records.wrong_replies, IsEmpty());
  EXPECT_THAT(records.right_replies, AllOf(SizeIs(11), Each(Pair(_, Gt(20)))));
  for (const Gateway& gateway : fleet.gateways) {
    for (const char* route :
         {"echo/proxy", "echo/cache", "echo/redis", "echo/mysql", "echo/lua", "strict", "lenient"}) {
      EXPECT_EQ(answered(gateway, {"GET", fmt::format("/{}?n=last", route), {{"X-API-Key", api_key}}}).status, 200)
          << route;
    }
  }
  check_limits(records, steps_after_a_kill);
  for (int step = 0; step < steps; ++step) check_sale(fleet, records, step);
  for (const auto& [code, target] : records.links) {
    ASSERT_EQ(answered(fleet.gateways[2], {"GET", "/s/" + code}).header("Location"), target);
  }
  EXPECT_LE(watched.rss(), memory + 6 * MiB);
  EXPECT_TRUE(eventually([&] { return watched.open_descriptors() <= descriptors + 6; }));
  std::cout << fmt::format("{} requests, {} links; memory {} to {} KiB, descriptors {} to {}\n", crowd.requests(),
                           records.links.size(), memory / KiB, watched.rss() / KiB, descriptors,
                           watched.open_descriptors());
}

TEST(Drill, WhatWasAcknowledgedOutlivesKillingTheGatewayAndItsPrivateRedis) {
  Gateway gateway{"rate_limit_zone few key=all rate=2/1d;",
                  sale_routes + R"(location = /api/create { shortlink_create; }
                  location = /few { rate_limit few; respond 200; }
                  location ~ ^/s/(\w+)$ { shortlink_redirect $1; })"};
  const std::string code = shorten(gateway, "url=http://a.test/&max_visits=2");
  put_sale(gateway, R"({"total":2})");
  const std::string token = win(gateway, "ann");
  ASSERT_EQ(visit(gateway, "s/" + code).status, 302);
  ASSERT_EQ(gateway.get("/few").status, 200);

  const pid_t redis = gateway.process().children().at(0);
  gateway.process().freeze();
  ::kill(redis, SIGKILL);
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  gateway.start();
  ASSERT_TRUE(ledger_becomes(gateway, "1 1 0"));
  EXPECT_EQ(use(gateway, "confirm", "ann", token), "200");
  EXPECT_EQ(visit(gateway, "s/" + code).header("Location"), "http://a.test/");
  EXPECT_EQ(visit(gateway, "s/" + code).status, 410);
  EXPECT_THAT(gateway.statuses("/few", 2), ElementsAre(200, 429));
}

}  // namespace
}  // namespace sluice::test::drill
