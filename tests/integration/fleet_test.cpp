// What any gateway reports of all of them.

#include <map>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

class Fleet : public Test {
 protected:
  std::string about(const Gateway& gateway, const std::string& field) {
    const Response fleet = first.admin("GET", "fleet");
    for (int i = 0; i < 2; ++i) {
      if (fleet.json(fmt::format("/data/gateways/{}/id", i)) == ids.at(&gateway))
        return fleet.json(fmt::format("/data/gateways/{}/{}", i, field));
    }
    return "";
  }

  RedisServer redis;
  const std::string http = redis.block() + "access_log off;";
  const std::string server =
      "location /ok { respond 200; } location /bad { return 500; } location /check { admin_traffic off; health; }" +
      observed;
  Gateway first{http, server};
  Gateway second{http, server, {.main = "worker_processes 2;"}};
  const std::map<const Gateway*, std::string> ids{{&first, first.admin("GET", "status").json("/data/id")},
                                                  {&second, second.admin("GET", "status").json("/data/id")}};
};

TEST_F(Fleet, TrafficIsSummedByRouteAndKeptOverARestart) {
  first.statuses("/ok", 7);
  second.statuses("/ok", 5);
  second.statuses("/bad", 2);
  second.statuses("/check", 9);
  ASSERT_TRUE(eventually([&] { return first.admin("GET", "fleet").json("/data/totals/failed") == "2"; }));
  const Response fleet = first.admin("GET", "fleet");
  EXPECT_EQ(fleet.json("/data/totals/served"), "12");
  EXPECT_EQ(fleet.json("/data/routes/0/route") + fleet.json("/data/routes/0/errors"), "/ok0");
  EXPECT_THAT(fleet.body,
              AllOf(ContainsRegex(R"("errors":2,"p50_ms":[0-9.]+,[^}]*"route":"/bad")"), Not(HasSubstr("/check"))));

  const std::string history = "fleet-history?gateway=" + ids.at(&second);
  second.get("/missing");
  ASSERT_EQ(second.stop(), 0);
  EXPECT_EQ(about(second, "status"), "stopped");
  EXPECT_THAT(first.admin("GET", history).body, AllOf(HasSubstr(R"("refused":1)"), ContainsRegex(R"("failed":[12])")));
  second.start();
  EXPECT_TRUE(eventually([&] { return about(second, "status") == "ok"; }));
  EXPECT_THAT(second.admin("GET", history).body, HasSubstr(R"("refused":1)"));
}

TEST_F(Fleet, AReloadIsReportedAndASilentGatewayStandsOutUntilItIsForgotten) {
  ASSERT_TRUE(eventually([&] { return about(second, "status") == "ok"; }));
  const std::string before = about(second, "configuration/digest");
  ASSERT_EQ(second.reload(http + "gzip on;", server).status, 0);
  EXPECT_TRUE(eventually([&] { return about(second, "configuration/digest") != before; }));
  EXPECT_EQ(about(second, "status"), "ok");
  second.process().freeze();
  EXPECT_TRUE(eventually([&] { return about(second, "status") == "silent"; }));
  EXPECT_EQ(first.admin("DELETE", "fleet/" + ids.at(&second)).status, 200);
  EXPECT_EQ(about(second, "status"), "");
  second.process().thaw();
  EXPECT_TRUE(eventually([&] { return about(second, "status") == "ok"; }));
}

}  // namespace
}  // namespace sluice::test
