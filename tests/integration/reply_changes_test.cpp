// Directives that change, pace or copy a message on its way.

#include <chrono>

#include "support/harness.hpp"
#include "support/parity.hpp"

namespace sluice::test {
namespace {

TEST(NginxParity, CookiesMethodsAndBodiesOnTheWayToAndFromABackend) {
  const auto sets = [](const char* cookie) { return Headers{{"X-Reply", std::string{"Set-Cookie="} + cookie}}; };
  expect_same_answers(R"(server {
      listen 127.0.0.1:@PORT@;
      location /cookie {
        proxy_cookie_domain app.internal $host;
        proxy_cookie_domain ~^(.+)\.old$ $1.new;
        proxy_cookie_path /app/ /;
        proxy_cookie_flags id secure httponly samesite=strict;
        proxy_pass http://backend;
      }
      location /body { proxy_method PUT; proxy_set_body "was $request_method"; proxy_pass http://backend; }
    })",
                      {{200, "/cookie", sets("a=1; Domain=.App.Internal; Path=/app/x")},
                       {200, "/cookie", sets("a=1; domain=b.old")},
                       {200, "/cookie", sets("id=1")},
                       {200, "/cookie", sets("a=/app/; Path=/other")},
                       {200, "/body"},
                       {200, "/body", {}, "POST", "dropped"}});
}

TEST(NginxParity, Substitutions) {
  expect_same_answers(R"(server {
      listen 127.0.0.1:@PORT@;
      sub_filter_types text/plain;
      location /once  { sub_filter a [$arg_x]; sub_filter b B; return 200 "A a b b"; }
      location /all   { sub_filter aab X; sub_filter_once off; return 200 "aaab aAb aa"; }
      location /other { sub_filter the X; proxy_pass http://backend; }
    })",
                      {{200, "/once?x=1"}, {200, "/all"}, {200, "/all", {}, "HEAD"}, {200, "/other"}});
}

TEST(SubFilter, AChangedBodyHasNoRangesOrStrongValidatorAndIsCompressedAfterwards) {
  const Gateway gateway{"",
                        "location / { root .; sub_filter old newer; sub_filter_once off; gzip on; }",
                        {.files = {{"a.html", repeat("old ", 100'000)}}}};
  const Response response = gateway.get("/a.html", {{"Range", "bytes=0-3"}});
  EXPECT_TRUE(response.body == repeat("newer ", 100'000));
  EXPECT_EQ(response.header("ETag") + response.header("Last-Modified"), repeat(absent, 2));
  EXPECT_TRUE(run({"gunzip"}, {.input = gateway.get("/a.html", {{"Accept-Encoding", "gzip"}}).body}).out ==
              response.body);
}

TEST(MoreHeaders, SetAndClearFieldsOfAnyReplyOrRequest) {
  const Backend backend{replies({404, {{"X-Powered-By", "a"}, {"X-Debug-1", "b"}, {"Content-Type", "text/html"}}})};
  const Gateway gateway{backend.upstream(), R"(more_set_headers "Server: shop";
      location / {
        more_clear_headers X-Powered-By X-Debug-*;
        more_set_headers -s "404 410" -t text/html "X-Gone: $uri";
        more_set_headers -s 200 "X-Fine: 1";
        more_set_input_headers "X-In: set";
        more_clear_input_headers X-Secret;
        proxy_pass http://backend;
      })"};
  const Response response = gateway.get("/a", {{"X-In", "own"}, {"X-Secret", "1"}});
  EXPECT_EQ(response.header("Server") + response.header("X-Gone"), "shop/a");
  EXPECT_EQ(response.header("X-Powered-By") + response.header("X-Debug-1") + response.header("X-Fine"),
            repeat(absent, 3));
  EXPECT_EQ(backend.last_request().header("X-In") + backend.last_request().header("X-Secret"),
            std::string{"set"} + absent);
}

TEST(Expires, CountsFromTheLastChangeOrToATimeOfDay) {
  const Backend backend{replies({200, {{"Last-Modified", "Thu, 01 Jan 2015 00:00:00 GMT"}}})};
  const Gateway gateway{backend.upstream(),
                        R"(
      location /modified { expires modified 1d; proxy_pass http://backend; }
      location /daily    { expires @15h30m; respond 200; })",
                        {.process = {.env = {"TZ=UTC"}}}};
  EXPECT_EQ(gateway.get("/modified").header("Expires"), "Fri, 02 Jan 2015 00:00:00 GMT");
  EXPECT_EQ(gateway.get("/modified").header("Cache-Control"), "no-cache");
  EXPECT_THAT(gateway.get("/daily").header("Expires"), EndsWith("15:30:00 GMT"));
}

TEST(LimitRate, HoldsBackWhatComesAfterTheFreePart) {
  const Gateway gateway{"",
                        "location / { root .; limit_rate_after 100k; limit_rate $arg_rate; }",
                        {.files = {{"file", noise(200 * KiB)}}}};
  HttpClient slow = gateway.connect();
  slow.start({"GET", "/file?rate=1"});
  read_response_head(slow);
  EXPECT_TRUE(slow.read_exactly(100 * KiB) == noise(200 * KiB).substr(0, 100 * KiB));
  std::size_t more = 0;
  EXPECT_TRUE(throughout(300ms, [&] { return (more += slow.readable() ? slow.read_some().size() : 0) < 100; }));
  EXPECT_TRUE(gateway.get("/file?rate=80k").body == noise(200 * KiB));
}

TEST(Mirror, SendsACopyThatDelaysNobodyAndOnlyAfterTheAccessChecks) {
  const Backend main;
  const Backend shadow{held};
  const Gateway gateway{main.upstream() + shadow.upstream("shadow"),
                        R"(mirror /copy;
      location /       { proxy_pass http://backend; }
      location /denied { deny all; }
      location /shop   { try_files /missing /; }
      location = /copy { internal; proxy_pass http://shadow$request_uri; })",
                        {.main = "worker_shutdown_timeout 10ms;"}};
  EXPECT_EQ(gateway.get("/denied").status, 403);
  HttpClient client = gateway.connect();
  const std::string body = noise(300 * KiB);
  EXPECT_TRUE(client.post("/a?b=1", body).body == body);
  ASSERT_TRUE(shadow.receives(1));
  EXPECT_EQ(shadow.last_request().method + shadow.last_request().target, "POST/a?b=1");
  EXPECT_TRUE(shadow.last_request().body == body);
  EXPECT_EQ(client.post("/shop", "order").body, "order");
  ASSERT_TRUE(shadow.receives(2));
  EXPECT_TRUE(throughout(100ms, [&] { return shadow.requests().size() == 2; }));
}

TEST(ErrorReplies, AreHtmlOnlyForAClientThatPrefersIt) {
  const Gateway gateway{"", "location / { deny all; }"};
  const Response page =
      gateway.get("/", {{"Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}});
  EXPECT_EQ(page.header("Content-Type") + ' ' + page.header("Vary"), "text/html Accept");
  EXPECT_THAT(page.body, HasSubstr("<h1>403 Forbidden</h1>"));
  for (const char* accept :
       {"*/*", "application/json, text/html", "text/html;q=0.1, application/json", "text/html;q=0"})
    EXPECT_TRUE(is_error(gateway.get("/", {{"Accept", accept}}), 403)) << accept;
}

}  // namespace
}  // namespace sluice::test
