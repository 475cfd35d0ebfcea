// What `proxy_cache` stores, and when it serves that.

#include "support/cache_site.hpp"
#include "support/config_check.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string valid = "proxy_cache_valid 1h;";

TEST(ProxyCache, ServesWhatTheRulesOrTheOriginAllow) {
  const CacheSite site{
      "proxy_cache_valid 1h; proxy_cache_valid 404 1h; proxy_cache_bypass $http_x_fresh; proxy_no_cache $arg_no;"};
  EXPECT_EQ(site.ask("/a"), "MISS 200 1");
  EXPECT_EQ(site.ask("/a", {{"Cache-Control", "no-store"}}), "HIT 200 1");
  EXPECT_EQ(site.ask("/a", {{"X-Fresh", "1"}}), "BYPASS 200 2");
  EXPECT_EQ(site.ask("/a"), "HIT 200 2");
  EXPECT_EQ(site.gateway.get("/a").header("X-Cache"), absent);
  EXPECT_EQ(site.gateway.get("/a").header("ETag"), absent);

  const std::pair<Headers, bool> replies[] = {
      {{{"X-Status", "404"}}, true},
      {{{"X-Status", "500"}}, false},
      {{{"X-Status", "500"}, {"X-Reply", "Cache-Control=max-age=60"}}, true},
      {{{"X-Reply", "Cache-Control=private"}}, false},
      {{{"X-Reply", "Set-Cookie=id=1"}}, false},
      {{{"X-Reply", "Cache-Control=max-age=60"}, {"X-Reply", "Date=Thu, 01 Jan 2015 00:00:00 GMT"}}, false},
      {{{"X-Reply", "Cache-Control=no-store"}, {"X-Reply", "CDN-Cache-Control=max-age=60"}}, true}};
  int page = 0;
  for (const auto& [headers, is_stored] : replies) {
    const std::string target = fmt::format("/{}", ++page);
    site.ask(target, headers);
    EXPECT_EQ(site.ask(target, headers).starts_with("HIT"), is_stored) << page;
  }
  site.ask("/b?no=1");
  EXPECT_THAT(site.ask("/b?no=1"), StartsWith("MISS"));
}

TEST(ProxyCache, KeepsPeoplesPagesApartUnlessToldOtherwise) {
  const CacheSite site{valid + "cache_sharing ignore_cookies=theme;"};
  EXPECT_EQ(site.ask("/", {{"Cookie", "session=ann"}}), "MISS 200 1");
  EXPECT_EQ(site.ask("/"), "MISS 200 2");
  EXPECT_EQ(site.ask("/", {{"Authorization", "Basic YTpi"}}), "MISS 200 3");
  EXPECT_EQ(site.ask("/", {{"Cookie", "theme=dark"}}), "HIT 200 2");
  EXPECT_EQ(site.ask("/", {{"Host", "other.test"}}), "MISS 200 4");

  const CacheSite trusting{valid + "cache_sharing authorized;"};
  trusting.ask("/");
  EXPECT_EQ(trusting.ask("/", {{"Cookie", "session=ann"}}), "HIT 200 1");
}

TEST(ProxyCache, RevalidatesAndTakesTheNewHeaders) {
  const CacheSite site{"proxy_cache_valid 1ms; proxy_cache_revalidate on;"};
  for (const std::size_t size : {std::size_t{10}, MiB}) {
    const std::string target = fmt::format("/{}", size);
    site.ask(target, {{"X-Reply", "ETag=\"a\""}, {"X-Reply", "X-Note=old"}, {"X-Size", std::to_string(size)}});
    pace(5ms);
    const Response renewed = site.gateway.get(
        target, {{"X-Reply", "ETag=\"a\""}, {"X-Reply", "X-Note=new"}, {"X-Reply", "Cache-Control=max-age=60"}});
    const Response later = site.gateway.get(target);
    EXPECT_EQ(renewed.header("X-State") + ' ' + later.header("X-State"), "REVALIDATED HIT");
    EXPECT_EQ(later.header("X-Note"), "new");
    EXPECT_TRUE(renewed.body == noise(size) && later.body == noise(size));
    EXPECT_EQ(site.ask(target, {{"If-None-Match", "\"a\""}}), "HIT 304 ");
  }
}

TEST(ProxyCache, AnExpiredEntryStandsInOnlyForTheFailuresThatAreAllowed) {
  const CacheSite site{"proxy_cache_valid 1ms; proxy_cache_use_stale error http_503;"};
  site.ask("/a");
  site.ask("/strict", {{"X-Reply", "Cache-Control=must-revalidate"}});
  site.ask("/lenient", {{"X-Reply", "Cache-Control=stale-if-error=60"}});
  pace(5ms);
  EXPECT_EQ(site.ask("/a", {{"X-Fault", "close"}}), "STALE 200 1");
  EXPECT_EQ(site.ask("/a", {{"X-Status", "503"}}), "STALE 200 1");
  EXPECT_THAT(site.ask("/a", {{"X-Status", "500"}}), StartsWith("EXPIRED 500"));
  EXPECT_THAT(site.ask("/strict", {{"X-Fault", "close"}}), StartsWith("EXPIRED 502"));
  EXPECT_EQ(site.ask("/lenient", {{"X-Status", "500"}}), "STALE 200 3");
}

TEST(ProxyCache, AnExpiredEntryIsServedWhileItIsUpdatedInTheBackground) {
  for (const bool is_configured : {true, false}) {
    CacheSite site{std::string{"proxy_cache_valid 1ms;"} +
                   (is_configured ? "proxy_cache_use_stale updating; proxy_cache_background_update on;" : "")};
    site.ask("/", {{"X-Reply", is_configured ? "A=b" : "Cache-Control=stale-while-revalidate=60"}});
    pace(5ms);
    EXPECT_EQ(site.ask("/", {{"X-Fault", "hold"}, {"X-Reply", "Cache-Control=max-age=60"}}), "STALE 200 1");
    ASSERT_TRUE(site.backend.receives(2));
    EXPECT_EQ(site.ask("/"), "UPDATING 200 1");
    site.backend.release();
    EXPECT_TRUE(eventually([&] { return site.ask("/") == "HIT 200 2"; }));
  }
}

TEST(ProxyCache, TheLockSendsOneOfManyRequestsToTheOrigin) {
  CacheSite site{valid + "proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 1m;"};
  std::deque<HttpClient> clients;
  for (int i = 0; i < 20; ++i) clients.emplace_back(site.gateway.connect()).start({"GET", "/", {{"X-Fault", "hold"}}});
  ASSERT_TRUE(site.backend.receives(1));
  EXPECT_TRUE(throughout(100ms, [&] { return site.backend.requests().size() == 1; }));
  site.backend.release();
  for (HttpClient& client : clients) EXPECT_EQ(client.read_response().body, "1");
}

TEST(ProxyCache, ARedirectThatVariablesHaveRewrittenIsNotGivenToAnotherClient) {
  const CacheSite site{valid + "proxy_cache_key $uri; proxy_redirect http://app/ /$arg_land/;"};
  const Headers redirect{{"X-Status", "302"}, {"X-Reply", "Location=http://app/home"}};
  EXPECT_THAT(site.gateway.get("/?land=de", redirect).header("Location"), EndsWith("/de/home"));
  EXPECT_THAT(site.gateway.get("/?land=us", redirect).header("Location"), EndsWith("/us/home"));
  EXPECT_THAT(site.ask("/?land=de"), StartsWith("HIT 302"));
}

TEST(ProxyCache, AHitKeepsTheOriginsRateUnlessThatIsIgnored) {
  for (const std::string ignored : {"X-Accel-Limit-Rate", "Expires"}) {
    const CacheSite site{valid + "add_header X-Rate $limit_rate; proxy_ignore_headers " + ignored + ";"};
    site.ask("/", {{"X-Reply", "X-Accel-Limit-Rate=9000"}});
    EXPECT_EQ(site.gateway.get("/").header("X-Rate"), ignored == "Expires" ? "9000" : "0");
  }
}

TEST(CacheAndFilters, AReplyThatMoreSetHeadersMarksPrivateIsNotStored) {
  const Gateway gateway{
      "",
      R"(more_set_headers "Cache-Control: private"; location / { cache key=$uri ttl=1m; respond 200 $request_id; })"};
  const std::string first = gateway.get("/").body;
  EXPECT_NE(gateway.get("/").body, first);
}

TEST(ProxyCache, MinUsesDelaysStoring) {
  const CacheSite site{valid + "proxy_cache_min_uses 3;"};
  for (const char* expected : {"MISS 200 1", "MISS 200 2", "MISS 200 3", "HIT 200 3"})
    EXPECT_EQ(site.ask("/"), expected);
}

TEST(ProxyCache, ARangeFetchesTheWholeBodyOnceAndIsCutFromIt) {
  const CacheSite site{valid};
  for (const std::size_t size : {std::size_t{100}, 3 * MiB}) {
    const std::string target = fmt::format("/{}", size);
    const Response first = site.gateway.get(target, {{"Range", "bytes=10-19"}, {"X-Size", std::to_string(size)}});
    EXPECT_EQ(site.backend.last_request().header("Range"), absent);
    EXPECT_EQ(first.body, noise(size).substr(10, 10));
    ASSERT_TRUE(eventually([&] {
      return site.files().size() == (size == 100 ? 1U : 2U) &&
             !contains(site.files()[0].string() + site.files().back().string(), "draft");
    }));
    const Response last = site.gateway.get(target, {{"Range", "bytes=-5"}});
    EXPECT_EQ(last.header("X-State") + last.header("Content-Range"),
              fmt::format("HITbytes {}-{}/{}", size - 5, size - 1, size));
    EXPECT_EQ(last.body, noise(size).substr(size - 5));
    EXPECT_EQ(site.gateway.get(target, {{"Range", "bytes=9999999-"}}).status, 416);
    EXPECT_EQ(site.gateway.get(target, {{"Range", "bytes=0-1"}, {"If-Range", "\"other\""}}).body.size(), size);
  }
}

TEST(ProxyCache, APostIsCachedByItsBodyOnlyWhereThatIsAskedFor) {
  const CacheSite site{valid + "proxy_cache_methods POST;"};
  EXPECT_EQ(site.gateway.post("/", "a").body, "1");
  EXPECT_EQ(site.backend.last_request().method, "POST");
  EXPECT_EQ(site.gateway.post("/", "b").body, "2");
  EXPECT_EQ(site.gateway.post("/", "a").body, "1");
  EXPECT_EQ(site.ask("/"), "MISS 200 3");
}

TEST(ProxyCache, AWriteOrAPurgeDropsTheKeyAndAnyFillThatBeganEarlier) {
  CacheSite site{valid + "proxy_cache_key $request_method$request_uri;"};
  site.ask("/a");
  EXPECT_EQ(site.gateway.post("/a", "x").header("X-State"), absent);
  EXPECT_EQ(site.ask("/a"), "MISS 200 3");
  EXPECT_EQ(site.gateway.admin("DELETE", "cache?prefix=GET/").json("/data/purged"), "1");
  EXPECT_THAT(site.files(), IsEmpty());

  HttpClient slow = site.gateway.connect();
  slow.start({"GET", "/a", {{"X-Fault", "hold"}}});
  ASSERT_TRUE(site.backend.receives(4));
  site.gateway.post("/a", "x");
  site.backend.release();
  EXPECT_EQ(slow.read_response().status, 200);
  EXPECT_THAT(site.ask("/a"), StartsWith("MISS"));
  EXPECT_FALSE(file_exists(site.gateway.path("data/cache.sock")));
}

TEST(ProxyCache, MistakesAreRefusedByName) {
  const std::string zone = "proxy_cache_path a keys_zone=pages:1m;";
  EXPECT_THAT(refusal_of(zone, "proxy_cache pagse;"), HasSubstr(R"(unknown cache zone "pagse"; did you mean "pages")"));
  EXPECT_THAT(refusal_of(zone + "fastcgi_cache_path a/ keys_zone=b:1m;", ""), HasSubstr("already uses this folder"));
  EXPECT_THAT(refusal_of("proxy_cache_valid 20x 1m;", ""), HasSubstr("20x"));
  EXPECT_THAT(refusal_of("proxy_cache_path a keys_zone=b:1m levels=3;", ""), HasSubstr("such as 1:2"));
  EXPECT_THAT(refusal_of(zone, "location / { cache key=a ttl=1s; proxy_cache pages; proxy_pass http://127.0.0.1:1; }"),
              HasSubstr("cannot share a block"));
}

}  // namespace
}  // namespace sluice::test
