// Creating links and following them.

#include <set>

#include "sluice/base/unix_time.hpp"
#include "support/links.hpp"

namespace sluice::test {
namespace {

class Links : public AnyRedis {
 protected:
  Gateway gateway{block(), link_routes, {.main = "worker_processes 2;"}};
};
SLUICE_ON_ANY_REDIS(Links);

TEST_P(Links, ToS4ATargetKeepsItsBytesAndTakesTheVisitorsQuery) {
  const std::vector<std::array<std::string, 3>> cases{
      {"https://example.com/?abc#123", "?x=1", "https://example.com/?abc&x=1#123"},
      {"https://example.com/a", "?Some%20Filter=1", "https://example.com/a?Some%20Filter=1"},
      {"https://example.com/a", "", "https://example.com/a"},
      {"https://example.com/a", "?", "https://example.com/a"},
      {"https://example.com/a%20b?k=a%2fb%2Bc%26d", "", "https://example.com/a%20b?k=a%2fb%2Bc%26d"},
      {"https://bücher.example/产品", "", "https://xn--bcher-kva.example/%E4%BA%A7%E5%93%81"},
      {"https://example.com/" + repeat("a", 8192 - 20), "", "https://example.com/" + repeat("a", 8192 - 20)}};
  for (const auto& [target, query, location] : cases) {
    const Response response = visit(gateway, shorten(gateway, fmt::format(R"({{"url":"{}"}})", target)) + query);
    EXPECT_EQ(response.status, 302);
    EXPECT_EQ(response.header("Location"), location);
    EXPECT_THAT(response.header("Cache-Control"), HasSubstr("no-store"));
  }
  const Response permanent =
      visit(gateway, shorten(gateway, "url=https%3A%2F%2Fa.test%2F&status=308&forward_query=false") + "?x=1");
  EXPECT_THAT(std::pair(permanent.status, permanent.header("Location")), Pair(308, "https://a.test/"));
}

TEST_P(Links, ABadRequestSaysWhyAndStoresNothing) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "url parameter is required"},
      {R"({"url":" "})", "url parameter is required"},
      {"url=javascript:alert(1)", "invalid url format"},
      {"url=http://a.test/%0d%0aSet-Cookie:a", "invalid url format"},
      {R"({"url":7})", "invalid url format"},
      {R"({"url":)", "not valid JSON"},
      {"url=http://a.test/" + repeat("a", 8192), "longer than 8192"},
      {"url=http://a.test&status=200", "status must be"},
      {"url=http://a.test&max_visits=0", "max_visits must be"},
      {"url=http://a.test&expires_at=2001-01-01T00:00:00Z", "in the past"},
      {"url=http://a.test&expires_at=2999-01-01T00:00:00", "with its offset"},
      {"url=http://a.test&max_visit=1", R"(did you mean "max_visits")"},
      {"url=http://a.test&starts_at=9000000000&expires_at=8000000000", "after starts_at"},
      {"urls=[]", "at least one"},
      {"urls=[" + repeat("\"http://a.test\",", 1000) + "1]", "at most 1000"}};
  for (const auto& [body, cause] : cases) {
    const Response response = create(gateway, body);
    EXPECT_TRUE(is_error(response, 400));
    EXPECT_THAT(response.json("/msg"), HasSubstr(cause));
  }
  EXPECT_EQ(gateway.get("/api/create").header("Allow"), "POST");
  EXPECT_EQ(gateway.get("/api/stats").json("/msg"), "code parameter is required");
  EXPECT_THAT(keys(), IsEmpty());
}

TEST_P(Links, AWindowHoldsWhateverItsOffset) {
  const std::int64_t ends = unix_time() + 3;
  const std::string in_moscow = replace_all(rfc3339(ends + 3 * 3600), "+00:00", "+03:00");
  const std::string brief = shorten(gateway, fmt::format(R"({{"url":"http://a.test","expires_at":"{}"}})", in_moscow));
  const std::string late = shorten(gateway, fmt::format("url=http://secret.test&starts_at={}", ends));
  EXPECT_EQ(statistic(gateway, brief, "expires_at"), std::to_string(ends));
  EXPECT_EQ(visit(gateway, brief).status, 302);
  EXPECT_TRUE(is_error(visit(gateway, late), 404));
  EXPECT_EQ(gateway.get("/api/open?code=" + late).json("/data/long_url"), "null");
  ASSERT_TRUE(eventually([&] { return unix_time() >= ends; }));
  EXPECT_TRUE(is_error(visit(gateway, brief), 410));
  EXPECT_EQ(visit(gateway, late).status, 302);
  EXPECT_EQ(gateway.get("/api/stats?code=" + brief).json("/data/long_url"), "null");
}

TEST_P(Links, NoCodeIsOneThatTheRoutesWouldSendElsewhere) {
  for (const char* code : {"api", "apiary", "metrics", "admin", "a%3Fb", "a/b", "ab", "..", "a.b.c"}) {
    EXPECT_TRUE(is_error(create(gateway, fmt::format("url=http://a.test&custom_code={}", code)), 400)) << code;
  }
  EXPECT_EQ(shorten(gateway, "url=http://upper.test&custom_code=API"), "API");
  ASSERT_EQ(gateway
                .reload(block() + "shortlink_codes sequential;",
                        link_routes + "location = /000002 { return 200; } rewrite ^/000004$ /moved;")
                .status,
            0);
  for (const char* expected : {"000001", "000003", "000005"})
    EXPECT_EQ(shorten(gateway, "url=http://a.test"), expected);
}

TEST_P(Links, OfTwentyWhoWantOneCodeOneGetsIt) {
  const Gateway other{block(), link_routes};
  std::vector<Response> responses(20);
  in_parallel(20, [&](int i) {
    responses[i] = create(i % 2 == 0 ? gateway : other, fmt::format("url=http://a.test/{}&custom_code=sale", i));
  });
  const auto winner = std::ranges::find(responses, 200, &Response::status);
  ASSERT_EQ(std::ranges::count(responses, 400, &Response::status), 19);
  EXPECT_EQ(visit(other, "sale").header("Location"), winner->json("/data/long_url"));
  EXPECT_EQ(create(gateway, "url=http://b.test&custom_code=sale").json("/msg"), "custom code already exists");
}

TEST_P(Links, AChangeShowsAtOnceHereAndSoonElsewhere) {
  const Gateway other{block(), link_routes};
  const auto here = [&] {
    return std::vector{visit(gateway, "sale").header("Location"), visit(gateway, "sale").header("Location")};
  };
  const auto there = [&](const char* location) {
    return eventually([&] { return visit(other, "sale").header("Location") == location; }, 3s);
  };
  EXPECT_THAT(here(), Each(absent));
  EXPECT_TRUE(there(absent));
  shorten(gateway, "url=http://one.test&custom_code=sale");
  EXPECT_THAT(here(), Each("http://one.test"));
  EXPECT_TRUE(there("http://one.test"));
  EXPECT_EQ(gateway.admin("PATCH", "links/sale", R"({"url":"http://two.test"})").status, 200);
  EXPECT_THAT(here(), Each("http://two.test"));
  EXPECT_TRUE(there("http://two.test"));
  EXPECT_EQ(gateway.admin("DELETE", "links/sale").status, 200);
  EXPECT_THAT(here(), Each(absent));
  EXPECT_TRUE(there(absent));
}

TEST_P(Links, AOneTimeLinkIsUsedOnceAndOnlyByAPerson) {
  const Gateway other{block(), link_routes};
  const std::string code = shorten(gateway, "url=http://secret.test&max_visits=1");
  for (const Response& peek :
       {visit(gateway, code, as_bot), gateway.request({"HEAD", "/" + code, {{"User-Agent", browser_agent}}}),
        gateway.get("/api/open?code=" + code), gateway.get("/api/qr?format=svg&code=" + code)}) {
    EXPECT_THAT(serialize(peek), Not(HasSubstr("secret.test")));
  }
  std::vector<int> statuses(50);
  in_parallel(50, [&](int i) { statuses[i] = visit(i % 2 == 0 ? gateway : other, code).status; });
  EXPECT_THAT(statuses, AllOf(Contains(302).Times(1), Contains(410).Times(49)));
  EXPECT_EQ(gateway.admin("PATCH", "links/" + code, R"({"max_visits":2})").json("/data/state"), "active");
  EXPECT_EQ(visit(gateway, code).status, 302);
  EXPECT_EQ(visit(gateway, code).status, 410);
}

TEST_P(Links, ABatchAnswersInOrderAndALimitChargesForEach) {
  ASSERT_EQ(
      gateway
          .reload(block() +
                      "rate_limit_zone z key=a rate=1005/1h cost=$shortlink_count; shortlink_base_url https://s.test;",
                  replace_all(link_routes, "shortlink_create;", "shortlink_create; rate_limit z;"))
          .status,
      0);
  const Response mixed = create(
      gateway,
      R"({"title":"all","urls":["http://a.test","nonsense",{"url":"http://b.test","custom_code":"mine","title":"own"},
                                             {"url":"http://c.test","custom_code":"mine"}]})");
  EXPECT_EQ(statistic(gateway, mixed.json("/data/0/short_code"), "title"), "all");
  EXPECT_EQ(mixed.json("/data/1/msg"), "invalid url format");
  EXPECT_EQ(mixed.json("/data/2/short_url"), "https://s.test/mine");
  EXPECT_EQ(mixed.json("/data/3/msg"), "custom code already exists");
  std::string urls;
  for (int i = 0; i < 1000; ++i) urls += fmt::format(R"({}"http://a.test/{}")", i == 0 ? "" : ",", i);
  const Response large = create(gateway, "urls=[" + urls + "]");
  EXPECT_EQ(large.header("X-RateLimit-Remaining"), "1");
  for (const int i : {0, 500, 999}) {
    EXPECT_EQ(visit(gateway, large.json(fmt::format("/data/{}/short_code", i))).header("Location"),
              fmt::format("http://a.test/{}", i));
  }
  EXPECT_EQ(gateway.admin("GET", "links").json("/data/total"), "1002");
}

TEST_P(Links, ReuseFindsOnlyAnEqualLiveLinkEvenInARace) {
  const std::string first = shorten(gateway, "url=http://a.test");
  EXPECT_EQ(shorten(gateway, "url=http://a.test&reuse=true"), first);
  for (const char* other : {"status=301", "max_visits=5", "expires_at=9000000000"})
    EXPECT_NE(shorten(gateway, fmt::format("url=http://a.test&reuse=1&{}", other)), first);
  gateway.admin("PATCH", "links/" + first, R"({"url":"http://moved.test"})");
  EXPECT_EQ(shorten(gateway, "url=http://moved.test&reuse=true"), first);
  std::vector<std::string> codes(20);
  in_parallel(20, [&](int i) { codes[i] = shorten(gateway, "url=http://race.test&reuse=true"); });
  EXPECT_THAT(codes, Each(codes[0]));
}

TEST_P(Links, ALostCounterNeverOverwritesALink) {
  ASSERT_EQ(gateway.reload(block() + "shortlink_codes sequential;", link_routes).status, 0);
  std::set<std::string> codes;
  for (int i = 0; i < 300; ++i) {
    for (const RedisServer* server : primaries()) {
      if (i == 250) server->client().try_command({"DEL", "sluice:link:1:codes"});
    }
    codes.insert(shorten(gateway, fmt::format("url=http://a.test/{}", i)));
  }
  EXPECT_EQ(codes.size(), 300U);
  EXPECT_EQ(visit(gateway, "000001").header("Location"), "http://a.test/0");
}

TEST_P(Links, HotAndUnknownCodesStopReachingRedis) {
  const std::string code = shorten(gateway, "url=http://a.test");
  ASSERT_TRUE(eventually([&] { return calls("subscribe") >= 2; }));
  HttpClient client = gateway.connect();
  const long long before = calls("get");
  for (int i = 0; i < 400; ++i)
    ASSERT_EQ(client.request({"HEAD", i % 2 == 0 ? "/" + code : "/nothing"}).status, i % 2 == 0 ? 302 : 404);
  EXPECT_LT(calls("get") - before, 40);
}

TEST_P(Links, AnExpiredLinkLeavesOnlyItsCode) {
  ASSERT_EQ(gateway.reload(block() + "shortlink_ttl 1s; shortlink_keep_expired 2s;", link_routes).status, 0);
  const std::string code = shorten(gateway, "url=http://a.test");
  EXPECT_EQ(visit(gateway, code).status, 302);
  EXPECT_TRUE(eventually([&] { return visit(gateway, code, as_bot).status == 410; }));
  EXPECT_TRUE(eventually([&] { return visit(gateway, code).status == 404; }));
  EXPECT_THAT(keys(), Each(AnyOf(HasSubstr(":writer:"), EndsWith(":codes"), EndsWith(":l:" + code))));
}

TEST_P(Links, AQrCodeDecodesToItsShortUrl) {
  const Response created = create(gateway, "url=http://a.test");
  const std::string route = "/api/qr?code=" + created.json("/data/short_code");
  const TempDir folder;
  for (const char* size : {"", "&size=120", "&size=1001"}) {
    folder.write("qr.png", gateway.get(route + size).body);
    EXPECT_EQ(run({"zbarimg", "--quiet", "--raw", "--nodbus", folder.path("qr.png")}).out,
              created.json("/data/short_url") + "\n")
        << size;
  }
  EXPECT_THAT(gateway.get(route + "&format=svg&size=64").body, AllOf(StartsWith("<svg"), HasSubstr(R"(width="64")")));
  for (const char* bad : {"&format=gif", "&size=99999", "&size=x"})
    EXPECT_TRUE(is_error(gateway.get(route + bad), 400));
  EXPECT_TRUE(is_error(gateway.get("/api/qr?code=nothing"), 404));
}

TEST(LinkRoutes, AShortUrlFollowsTheRedirectsPathAndServer) {
  const int other_port = free_port();
  Gateway gateway{fmt::format(R"(server {{ listen 127.0.0.1:{}; server_name s.test; location = /help {{ return 200; }}
                                           location / {{ try_files $uri @link; }}
                                           location @link {{ rewrite ^/(.*) /$1 break; shortlink_redirect $1; }} }})",
                              other_port),
                  R"(location = /api/create { shortlink_create; }
                     location = /brand { shortlink_base_url https://s.test/; shortlink_create; }
                     location ~ ^/go/(\w+)$ { shortlink_redirect $1; })",
                  {.files = {{"html/robots", ""}}}};
  EXPECT_EQ(
      gateway.post("/api/create", "url=http://a.test&custom_code=abc", {{"Host", "x.test:81"}}).json("/data/short_url"),
      "http://x.test:81/go/abc");
  EXPECT_EQ(gateway.post("/brand", "url=http://a.test&custom_code=a-b").json("/data/short_url"), "https://s.test/a-b");
  for (const char* code : {"help", "robots"})
    EXPECT_EQ(gateway.post("/brand", fmt::format("url=http://a.test&custom_code={}", code)).status, 400);
  EXPECT_EQ(HttpClient{other_port}.get("/a-b").header("Location"), "http://a.test");
}

}  // namespace
}  // namespace sluice::test
