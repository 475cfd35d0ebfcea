#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string limited = "location / { rate_limit z; respond 200; }" + observed;

TEST(Admin, ATokenIsMadeOnceForItsOwnerAloneAndNeverLogged) {
  Gateway gateway{"", observed};
  const std::string file = gateway.path("data/admin-token");
  const std::string token = lines(read_file(file)).at(0);
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(file).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_GE(token.size(), 32U);
  EXPECT_THAT(gateway.admin("GET", "status").body + gateway.error_log(), Not(HasSubstr(token)));
  ASSERT_EQ(gateway.stop(), 0);
  gateway.start();
  EXPECT_EQ(gateway.get("/admin/api/status", {{"Authorization", "bearer " + token}}).status, 200);
}

TEST(Admin, EveryRouteNeedsTheWholeToken) {
  Gateway gateway{"admin_token ${env:TOKEN};", observed, {.process = {.env = {"TOKEN=0123456789abcdef"}}}};
  EXPECT_FALSE(file_exists(gateway.path("data/admin-token")));
  for (const char* target :
       {"/admin/api/status", "/admin/api/openapi.json", "/admin/api/limits", "/admin/api/nothing"}) {
    EXPECT_TRUE(is_error(gateway.get(target), 401));
    for (const char* wrong :
         {"Bearer ", "Bearer 0123456789abcde", "Bearer 0123456789abcdef0", "Basic 0123456789abcdef"}) {
      EXPECT_THAT(gateway.get(target, {{"Authorization", wrong}}).header("WWW-Authenticate"), StartsWith("Bearer"));
    }
  }
  EXPECT_EQ(gateway.get("/admin/api/status", {{"Authorization", "Bearer 0123456789abcdef"}}).status, 200);
}

TEST(Admin, StatusTellsOfRedisAndUpstreamsAndNoSecret) {
  const RedisServer redis{{"--requirepass", "hunter2"}};
  const Backend backend;
  Gateway gateway{redis.block("password hunter2;") + backend.upstream(), observed};
  const Response status = gateway.admin("GET", "status");
  EXPECT_THAT(status.json("/data/version"), MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_THAT(status.json("/data/configuration/file"), EndsWith("sluice.conf"));
  EXPECT_EQ(status.json("/data/redis/main/status"), "up");
  EXPECT_EQ(status.json("/data/upstreams/backend/servers/0/address"), backend.address());
  EXPECT_THAT(status.body, Not(HasSubstr("hunter2")));
}

TEST(Admin, OpenApiDescribesEachFeaturesRoutes) {
  Gateway gateway{"", observed};
  const Response document = gateway.admin("GET", "openapi.json");
  EXPECT_THAT(document.json("/openapi"), StartsWith("3."));
  EXPECT_EQ(document.json("/servers/0/url"), "/admin/api");
  EXPECT_EQ(document.json("/paths/~1status/get/operationId"), "getStatus");
  EXPECT_EQ(document.json("/paths/~1limits~1{zone}/put/operationId"), "overrideLimit");
  EXPECT_TRUE(is_error(gateway.admin("GET", "limit"), 404));
  EXPECT_EQ(gateway.admin("POST", "limits/z").header("Allow"), "GET, PUT, DELETE");
}

TEST(Admin, SupportReadsRaisesAndResetsAQuotaOnEveryGateway) {
  const RedisServer redis;
  const std::string http = redis.block() + "rate_limit_zone z key=$http_x_customer rate=2/1h;";
  Gateway support{http, limited, {.main = "worker_processes 2;"}};
  Gateway other{http, limited};
  const auto status = [](const Gateway& gateway) { return gateway.get("/", {{"X-Customer", "a b&c"}}).status; };
  const std::string route = "limits/z?key=a%20b%26c";
  for (const int expected : {200, 200, 429, 429}) EXPECT_EQ(status(other), expected);
  EXPECT_EQ(status(support), 429);
  EXPECT_EQ(support.admin("GET", route).json("/data/used"), "2");
  EXPECT_EQ(other.admin("GET", "limits").json("/data/0/most_refused/0/key"), "a b&c");

  EXPECT_EQ(support.admin("PUT", route, R"({"limit":4,"expires_in":600})").json("/data/remaining"), "2");
  EXPECT_EQ(status(support), 200);
  EXPECT_TRUE(eventually([&] { return status(other) == 200; }));
  EXPECT_EQ(status(other), 429);
  EXPECT_EQ(other.admin("GET", route).json("/data/override/limit"), "4");

  EXPECT_EQ(support.admin("DELETE", route).json("/data/used"), "0");
  EXPECT_TRUE(eventually([&] { return status(other) == 200; }));
  EXPECT_EQ(other.admin("GET", route).json("/data/limit"), "2");
}

TEST(Admin, AnOverrideLapses) {
  const RedisServer redis;
  for (const char* store : {"redis", "local"}) {
    Gateway gateway{redis.block() + fmt::format("rate_limit_zone z key=a rate=5/1h store={};", store), limited};
    ASSERT_EQ(gateway.admin("PUT", "limits/z?key=a", R"({"limit":0,"expires_in":2})").status, 200);
    EXPECT_EQ(gateway.get("/").status, 429) << store;
    EXPECT_TRUE(eventually([&] { return gateway.get("/").status == 200; })) << store;
  }
}

TEST(Admin, ABadCallSaysWhatIsWrong) {
  RedisServer redis;
  Gateway gateway{redis.block() + "rate_limit_zone visitor key=a rate=5/1h;",
                  "location / { rate_limit visitor; respond 200; }" + observed};
  EXPECT_THAT(gateway.admin("GET", "limits/visitr?key=a").json("/msg"), HasSubstr(R"("visitor")"));
  EXPECT_EQ(gateway.admin("GET", "limits/visitor").json("/msg"), "key parameter is required");
  const std::vector<std::pair<std::string, std::string>> bodies{{"", "limit is required"},
                                                                {R"({"limit":-1})", "limit must be"},
                                                                {R"({"limit":"many"})", "limit must be"},
                                                                {R"({"limit":9,"expires_in":0})", "expires_in must be"},
                                                                {R"({"limit":9,"ttl":5})", "ttl"},
                                                                {repeat("[", 100'000), "not valid JSON"}};
  for (const auto& [body, cause] : bodies) {
    const Response response = gateway.admin("PUT", "limits/visitor?key=a", body);
    EXPECT_TRUE(is_error(response, 400));
    EXPECT_THAT(response.json("/msg"), HasSubstr(cause));
  }
  redis.kill();
  EXPECT_TRUE(is_error(gateway.admin("GET", "limits/visitor?key=a"), 503));
}

TEST(Admin, KeysThatMayBeCredentialsAreNotListed) {
  Gateway gateway{"rate_limit_zone z key=$http_x_api_key rate=1/1h store=local;", limited};
  for (int i = 0; i < 2; ++i) gateway.get("/", {{"X-API-Key", "hunter2"}});
  EXPECT_THAT(gateway.admin("GET", "limits").json("/data/0/most_refused/0/key"), StartsWith("sha256:"));
}

}  // namespace
}  // namespace sluice::test
