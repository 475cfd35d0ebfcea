// Every feature under load while things break. scripts/drill runs it for longer.

#include <iostream>

#include "integration/drill/clients.hpp"
#include "support/links.hpp"
#include "support/sales.hpp"

namespace sluice::test::drill {
namespace {

unsigned setting(const char* name, unsigned otherwise) {
  const char* given = std::getenv(name);
  return given != nullptr ? std::stoul(given) : otherwise;
}

TEST(Drill, EveryPromiseHoldsThroughEveryFault) {
  const unsigned seed = setting("DRILL_SEED", 1);
  const int steps = static_cast<int>(std::min(setting("DRILL_ROUNDS", 1), 100U) * Fleet::faults.size());
  Fleet fleet{seed};
  Workloads workloads;
  for (const auto make : {echoes, limits, links, documents}) workloads.push_back(make(fleet));
  for (const auto make : {sales, baskets, budgets}) workloads.push_back(make(fleet, steps));
  Process& watched = fleet.gateways[0].process();
  Clients clients{fleet, workloads, seed};
  // A fault lasts for some Redis timeouts, and for enough requests to matter.
  const auto let_run = [&clients](Duration least, long requests) {
    const long enough = clients.requests() + requests;
    const auto end = std::chrono::steady_clock::now() + least;
    EXPECT_TRUE(eventually([&] { return clients.requests() > enough && std::chrono::steady_clock::now() > end; },
                           4 * patience));
  };
  let_run(1s, 2000);
  const std::size_t memory = watched.rss();
  const std::size_t descriptors = watched.open_descriptors();

  std::mt19937 random{seed};
  auto faults = Fleet::faults;
  for (int step = 0; step < steps; ++step) {
    if (step % faults.size() == 0) std::shuffle(faults.begin(), faults.end(), random);
    const auto& [name, fault] = faults[step % faults.size()];
    std::cout << "step " << step << ": " << name << std::endl;
    clients.step = step;
    fleet.inject(step, fault, [&] { let_run(800ms, 100); });
    ASSERT_TRUE(fleet.recovers());
    let_run(0ms, 1500);
    ASSERT_TRUE(eventually([&] { return clients.requests_since_a_failure() > 1000; }, 4 * patience));
  }
  const Clients::Verdicts& verdicts = clients.stop();

  EXPECT_THAT(verdicts.wrong, IsEmpty());
  EXPECT_THAT(verdicts.right, AllOf(SizeIs(36), Each(Pair(_, Gt(10)))));
  EXPECT_THAT(verdicts.steps_with_a_broken_connection, IsSubsetOf(fleet.steps_that_may_break_connections));
  for (const auto& workload : workloads) workload->check();
  // Each step adds links and documents, which are rightly remembered.
  EXPECT_LE(watched.rss(), memory + 4 * MiB + steps * 48 * KiB);
  EXPECT_TRUE(eventually([&] { return watched.open_descriptors() <= descriptors + 6; }));
  std::cout << fmt::format("{} requests; memory {} to {} KiB, descriptors {} to {}\n", clients.requests(), memory / KiB,
                           watched.rss() / KiB, descriptors, watched.open_descriptors());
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
