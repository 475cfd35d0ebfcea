#include "support/links.hpp"
#include "support/load.hpp"

namespace sluice::test {
namespace {

class Clicks : public AnyRedis {
 protected:
  Gateway gateway{block() + "access_log off;", link_routes, {.main = "worker_processes 2;"}};
  std::string code = shorten(gateway, "url=http://a.test");
};
SLUICE_ON_ANY_REDIS(Clicks);

TEST_P(Clicks, HeadIsNotCountedAndBotsAreCountedApart) {
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(gateway.request({"HEAD", "/" + code, {{"User-Agent", browser_agent}}}).status, 302);
  EXPECT_EQ(visit(gateway, code, as_bot).status, 302);
  ASSERT_TRUE(eventually([&] { return statistic(gateway, code, "bot_clicks") == "1"; }));
  EXPECT_EQ(statistic(gateway, code, "clicks"), "0");
  EXPECT_EQ(statistic(gateway, code, "recent_logs"), "[]");
}

TEST_P(Clicks, AreBrokenDownAndVisitorsAreShownOnlyToThoseAllowed) {
  write_country_database(gateway.path("countries.mmdb"));
  ASSERT_EQ(gateway.reload(block() + "geoip_database countries.mmdb; set_real_ip_from 127.0.0.1;", link_routes).status,
            0);
  write_file(gateway.path("countries.mmdb"), "");
  HttpClient client = gateway.connect();
  for (const char* address : {"192.0.2.1", "192.0.2.2", "2001:db8::1", "198.51.100.1"}) {
    client.get(
        "/" + code,
        {{"User-Agent", browser_agent}, {"X-Real-IP", address}, {"Referer", "https://me:pw@News.test/story?id=1"}});
  }
  ASSERT_TRUE(counts(gateway, code, 4));
  const Response anyone = gateway.get("/api/stats?code=" + code);
  EXPECT_EQ(anyone.json("/data/long_url"), "http://a.test");
  EXPECT_EQ(anyone.json("/data/regions"), R"({"JP":1,"SE":2})");
  EXPECT_EQ(anyone.json("/data/referrers"), "{}");
  EXPECT_EQ(gateway.get("/api/open?code=" + code).json("/data/referrers"), R"({"news.test":4})");
  EXPECT_EQ(anyone.json("/data/recent_logs"), "[]");
  const Response open = gateway.get("/api/open?code=" + code);
  EXPECT_EQ(open.json("/data/recent_logs/0/ip"), "198.51.100.1");
  EXPECT_EQ(open.json("/data/recent_logs/3/ua"), browser_agent);
  const long hour = std::stol(open.json("/data/recent_logs/0/time")) / 3600 * 3600;
  EXPECT_THAT(anyone.json(fmt::format("/data/hourly/{}", hour)), MatchesRegex("[1-4]"));
  const Headers admin{{"Authorization", "Bearer " + lines(read_file(gateway.path("data/admin-token"))).at(0)}};
  EXPECT_EQ(gateway.get("/api/stats?code=" + code, admin).json("/data/recent_logs/0/code"), code);
  EXPECT_EQ(gateway.admin("GET", "metrics").json("/data/total_clicks"), "4");
}

TEST_P(Clicks, ManyClientsOnOneLinkAreCountedExactlyThroughReloadsAndAStop) {
  Gateway other{block() + "access_log off;", link_routes};
  Load load{{gateway.port(), other.port()},
            {.clients = 12, .request = [&](int n) {
               return Request{"GET",
                              "/" + code,
                              {{"User-Agent", browser_agent}, {"Referer", fmt::format("http://site{}.test/", n)}}};
             }}};
  for (const char* timeout : {"timeout 9s;", "timeout 8s;"}) {
    ASSERT_TRUE(load.advances(1000));
    ASSERT_EQ(other.reload(block(timeout) + "access_log off;", link_routes).status, 0);
  }
  std::map<int, int> statuses = load.stop();
  EXPECT_THAT(statuses, ElementsAre(Key(302)));
  EXPECT_EQ(other.stop(SIGINT), 0);
  EXPECT_TRUE(counts(gateway, code, statuses[302])) << statistic(gateway, code, "clicks") << " of " << statuses[302];
  EXPECT_EQ(occurrences(statistic(gateway, code, "recent_logs"), "\"ip\""), 1000U);
  EXPECT_EQ(occurrences(gateway.get("/api/open?code=" + code).body, "\"ip\""), 100U);
  EXPECT_EQ(occurrences(statistic(gateway, code, "referrers"), ":"), 201U);
}

TEST_P(Clicks, GoWithTheirLinkAndNeverToItsSuccessor) {
  visit(gateway, code);
  ASSERT_TRUE(counts(gateway, code, 1));
  visit(gateway, code);
  ASSERT_EQ(gateway.admin("DELETE", "links/" + code).status, 200);
  EXPECT_THAT(keys(), Each(Not(HasSubstr(code))));
  shorten(gateway, "url=http://b.test&custom_code=" + code);
  ASSERT_EQ(gateway.stop(), 0);
  gateway.start();
  EXPECT_EQ(statistic(gateway, code, "clicks"), "0");
}

TEST_P(Clicks, WhileRedisIsFrozenKnownLinksWorkAndNoClickIsLostOrDoubled) {
  Gateway alone{block("timeout 300ms;"), link_routes};
  const std::string capped = shorten(gateway, "url=http://a.test&max_visits=9");
  const std::string unseen = shorten(gateway, "url=http://a.test");
  // A link is remembered only once the gateway is listening for changes.
  ASSERT_TRUE(eventually([&] {
    const long long before = calls("get");
    for (const std::string& one : {code, capped}) alone.request({"HEAD", "/" + one});
    return calls("get") - before <= 1;
  }));
  visit(alone, code);
  ASSERT_TRUE(counts(gateway, code, 1));
  visit(alone, code);
  // The batch that is sent now times out, is run when Redis wakes, and is sent again.
  for (RedisServer* server : primaries()) server->freeze();
  int clicks = 2;
  EXPECT_TRUE(throughout(2s, [&] { return ++clicks > 0 && visit(alone, code).status == 302; }));
  for (const Response& refused : {visit(alone, unseen), visit(alone, capped), create(alone, "url=http://b.test"),
                                  alone.get("/api/stats?code=" + code)}) {
    EXPECT_TRUE(is_error(refused, 503));
  }
  for (RedisServer* server : primaries()) server->thaw();
  ASSERT_TRUE(counts(gateway, code, clicks));
  ASSERT_EQ(alone.stop(), 0);
  EXPECT_EQ(statistic(gateway, code, "clicks"), std::to_string(clicks));
}

}  // namespace
}  // namespace sluice::test
