// Phases, variables and the gateway's own replies, where nginx is no reference.

#include <set>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(Pipeline, TheGatewaysOwnErrorsAreJson) {
  Gateway gateway{"", R"(location /denied { deny all; respond 200; }
                         location /returned { return 403; }
                         location /empty { }
                         location /loop { rewrite ^ /loop last; })"};
  EXPECT_TRUE(is_error(gateway.get("/denied"), 403));
  EXPECT_TRUE(is_error(gateway.get("/returned"), 403));
  EXPECT_TRUE(is_error(gateway.get("/empty"), 404));
  EXPECT_TRUE(is_error(gateway.get("/unrouted"), 404));
  EXPECT_TRUE(is_error(gateway.get("/../above"), 400));
  EXPECT_TRUE(is_error(gateway.get("/loop"), 500));
}

TEST(Pipeline, RedirectsAreAbsoluteAndHaveNoBody) {
  Gateway gateway{"", "location / { return 301 /new; }"};
  const Response response = gateway.get("/", {{"Host", "shop.test"}});
  EXPECT_EQ(response.header("Location"), fmt::format("http://shop.test:{}/new", gateway.port()));
  EXPECT_EQ(response.body, "");
}

TEST(Pipeline, RespondRunsAfterAccessAndReturnBeforeIt) {
  Gateway gateway{"", R"(deny all;
                         location /respond { respond 200 "in"; }
                         location /return { return 200 "in"; })"};
  EXPECT_EQ(gateway.get("/respond").status, 403);
  EXPECT_EQ(gateway.get("/return").status, 200);
}

TEST(Pipeline, PhasesRunInOrderWhateverTheOrderInTheFile) {
  Gateway gateway{"", R"(location / { respond 201 "$word"; allow 127.0.0.2; deny all; set $word "set first"; })"};
  EXPECT_EQ(gateway.get("/").status, 403);
  const Response response = gateway.connect({.from = "127.0.0.2"}).get("/");
  EXPECT_EQ(response.status, 201);
  EXPECT_EQ(response.body, "set first");
}

TEST(Pipeline, AccessIsJudgedOnTheNormalisedPath) {
  Backend backend;
  Gateway gateway{backend.upstream(), std::string{"location /admin/ { deny all; }"} + proxy_all};
  for (const char* target : {"//admin/", "/a/../admin/", "/%61dmin/", "/admin%2f", "/./admin/", "http://h/admin/"}) {
    EXPECT_EQ(gateway.get(target).status, 403) << target;
  }
  EXPECT_THAT(backend.requests(), IsEmpty());
}

TEST(Pipeline, EachPortHasItsOwnServers) {
  const int other = free_port();
  Gateway gateway{fmt::format("server {{ listen 127.0.0.1:{}; server_name b.test; return 200 other; }}", other),
                  "return 200 first;"};
  EXPECT_EQ(gateway.get("/", {{"Host", "b.test"}}).body, "first");
  EXPECT_EQ(HttpClient{other}.get("/").body, "other");
}

TEST(Pipeline, NothingCarriesOverToTheNextRequestOnAConnection) {
  Gateway gateway{"", R"(set_real_ip_from 127.0.0.1;
                         location ~ ^/set/(?<named>\w+) { set $kept 1; add_header X-Own 1; respond 200 "$1"; }
                         location / { respond 200 "[$kept$1$named$arg_a$http_x_a$cookie_a] $remote_addr"; })"};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/set/x?a=1", {{"X-A", "1"}, {"Cookie", "a=1"}, {"X-Real-IP", "192.0.2.1"}}).body, "x");
  const Response next = client.get("/");
  EXPECT_EQ(next.body, "[] 127.0.0.1");
  EXPECT_EQ(next.header("X-Own"), absent);
}

TEST(Pipeline, RequestIdIsSteadyWithinARequestAndNewForEach) {
  Gateway gateway{"", "location / { add_header X-Id $request_id; respond 200 $request_id; }"};
  HttpClient client = gateway.connect();
  std::set<std::string> ids;
  for (int i = 0; i < 20; ++i) {
    const Response response = client.get("/");
    EXPECT_THAT(response.body, MatchesRegex("[0-9a-f]{32}"));
    EXPECT_EQ(response.header("X-Id"), response.body);
    ids.insert(response.body);
  }
  EXPECT_THAT(ids, SizeIs(20));
}

TEST(Pipeline, ForwardedLinesAreJoinedAndWalkedFromTheRight) {
  Gateway gateway{R"(set_real_ip_from 127.0.0.1; set_real_ip_from 10.0.0.0/8;
                     real_ip_header X-Forwarded-For; real_ip_recursive on;)",
                  "location / { respond 200 $remote_addr; }"};
  const auto client = [&](const char* first, const char* second) {
    return gateway.get("/", {{"X-Forwarded-For", first}, {"X-Forwarded-For", second}}).body;
  };
  for (const char* forged : {"198.51.100.1", "198.51.100.2, 10.0.0.9", "nonsense"}) {
    EXPECT_EQ(client(forged, "192.0.2.7, 10.0.0.1"), "192.0.2.7") << forged;
  }
  EXPECT_EQ(client("198.51.100.1, 192.0.2.7", "10.0.0.1"), "192.0.2.7");
}

TEST(Pipeline, ADecodedLineBreakNeverSplitsAResponse) {
  Gateway gateway{"", R"(location /header/ { add_header X-Path $uri; respond 200; }
                         location /return/ { return 302 https://example.test$uri; }
                         location /rewrite/ { rewrite ^ /new$uri redirect; }
                         location ~ ^/capture/([^/]*) { return 302 /$1; })"};
  for (const char* route : {"header", "return", "rewrite", "capture"}) {
    for (const char* line_break : {"%0d%0a", "%0a", "%0d"}) {
      const std::string target = fmt::format("/{}/a{}X-Injected:%201", route, line_break);
      EXPECT_EQ(gateway.get(target).header("X-Injected"), absent) << target;
    }
  }
}

TEST(Pipeline, ADecodedLineBreakNeverSplitsAnUpstreamRequest) {
  Backend backend;
  Gateway gateway{backend.upstream(), R"(
      location /header/   { proxy_set_header X-Path $uri; proxy_pass http://backend; }
      location /variable/ { proxy_pass http://backend$uri; }
      location /part/     { proxy_pass http://backend/v2/; }
      location /path/     { rewrite ^ /new$uri break; proxy_pass http://backend; }
      location /query/    { rewrite ^ /new?from=$uri break; proxy_pass http://backend; }
      location /args/     { set $args from=$uri; proxy_pass http://backend; })"};
  for (const char* route : {"header", "variable", "part", "path", "query", "args"}) {
    const std::string target = fmt::format("/{}/a%20HTTP/1.1%0d%0aX-Injected:%201%0d%0aX-Rest:", route);
    EXPECT_THAT(gateway.get(target).status, AnyOf(200, 400, 500)) << target;
  }
  for (const Request& request : backend.requests()) EXPECT_EQ(request.header("X-Injected"), absent) << request.target;
}

TEST(ErrorPages, AScriptsPageIsNotCutToTheLengthOfTheDefaultOne) {
  const Gateway gateway{"", R"(error_page 404 /page;
    location = /page { content_by_lua_block { ngx.print(("x"):rep(500)) } })"};
  EXPECT_EQ(gateway.get("/missing").body, std::string(500, 'x'));
}

}  // namespace
}  // namespace sluice::test
