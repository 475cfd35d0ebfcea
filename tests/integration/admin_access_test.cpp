// Named tokens, their roles, wrong tokens, and the audit log.

#include "support/any_redis.hpp"
#include "support/harness.hpp"
#include "support/links.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

class AdminAccess : public AnyRedis {
 protected:
  std::string issue(const std::string& name, const std::string& role) {
    return gateway.admin("POST", "tokens/" + name, "role=" + role).json("/data/token");
  }
  Response call(const std::string& token, const std::string& method, const std::string& route,
                const std::string& body = "") {
    return other.request({method, "/admin/api/" + route, {{"Authorization", "Bearer " + token}}, body});
  }
  std::string latest(const std::string& field) { return other.admin("GET", "audit").json("/data/entries/0/" + field); }

  const std::string http =
      block() + "access_log off; set_real_ip_from 127.0.0.1; rate_limit_zone z key=$http_x_api_key rate=5/1h;";
  const std::string server = sale_routes + R"(location = /limited { rate_limit z; auth_consumer on; respond 200; }
      location = /health { health; } location ~ "^/(\w{3})$" { shortlink_redirect $1; })";
  Gateway gateway{http, server};
  Gateway other{http, server};
};
SLUICE_ON_ANY_REDIS(AdminAccess);

TEST_P(AdminAccess, ATokenDoesWhatItsRoleAllowsUntilItIsRevoked) {
  put_sale(gateway, R"({"total":5})");
  const std::array tokens{issue("viewer", "read"), issue("shop", "sales"), issue("lead", "all")};
  const std::vector<std::tuple<std::string, std::string, std::string>> cases{
      {"GET", "fleet", "200 200 200 "},          {"GET", "sales/drop", "200 200 200 "},
      {"PUT", "sales/drop", "403 200 200 "},     {"GET", "sales/drop/notify-secret", "403 200 200 "},
      {"GET", "links", "200 403 200 "},          {"DELETE", "limits/z?key=a", "403 403 200 "},
      {"GET", "audit", "200 403 200 "},          {"GET", "tokens", "403 403 200 "},
      {"DELETE", "tokens/none", "403 403 404 "}, {"DELETE", "fleet/none", "403 403 404 "}};
  for (const auto& [method, route, expected] : cases) {
    std::string statuses;
    for (const std::string& token : tokens) statuses += std::to_string(call(token, method, route).status) + ' ';
    EXPECT_EQ(statuses, expected) << method << ' ' << route;
  }
  EXPECT_EQ(gateway.admin("POST", "tokens/shop", "role=all").status, 409);
  EXPECT_THAT(gateway.admin("POST", "tokens/new", "role=root").json("/msg"), HasSubstr("links"));
  EXPECT_THAT(gateway.admin("GET", "tokens").body + gateway.admin("GET", "audit").body, Not(HasSubstr("sla_")));
  ASSERT_EQ(gateway.admin("DELETE", "tokens/shop").status, 200);
  EXPECT_EQ(call(tokens[1], "GET", "whoami").status, 401);
  EXPECT_EQ(call(tokens[0], "GET", "whoami").json("/data/name"), "viewer");
  for (RedisServer* redis : primaries()) redis->kill();
  EXPECT_EQ(call(tokens[0], "GET", "whoami").status, 503);
  EXPECT_EQ(other.admin("GET", "whoami").status, 200);
}

TEST_P(AdminAccess, AnAddressGetsTwentyWrongTokensAMinute) {
  const auto from = [](const std::string& token) {
    return Headers{{"X-Real-IP", "192.0.2.1"}, {"Authorization", "Bearer " + token}};
  };
  const Headers right = from(lines(read_file(gateway.path("data/admin-token"))).at(0));
  for (int i = 0; i < 20; ++i) gateway.get("/health", from("wrong"));
  EXPECT_EQ(gateway.get("/admin/api/status", right).status, 200);
  for (int i = 0; i < 20; ++i) EXPECT_EQ(gateway.get("/admin/api/status", from("wrong")).status, 401);
  const Response refused = gateway.get("/admin/api/status", right);
  EXPECT_TRUE(is_error(refused, 429));
  EXPECT_THAT(refused.header("Retry-After"), MatchesRegex("[1-6][0-9]"));
  EXPECT_EQ(gateway.admin("GET", "status").status, 200);
}

TEST_P(AdminAccess, EveryChangeIsLoggedWithItsValuesAndNoSecret) {
  const std::string token = issue("lead", "all");
  put_sale(gateway, R"({"total":5})");
  EXPECT_EQ(latest("who") + latest("before") + latest("after/total"), "adminnull5");
  ASSERT_EQ(call(token, "PUT", "sales/drop", R"({"per_user":2,"notify_secret":"hunter2-hunter2-hunter2"})")
                .json("/data/per_user"),
            "2");
  EXPECT_EQ(latest("who") + latest("before") + latest("after") + latest("fields"),
            R"(lead{"per_user":1}{"per_user":2}["notify_secret","per_user"])");
  call(token, "PUT", "sales/drop", R"({"total":-1})");
  call(token, "POST", "link-import?dry_run", "url\nhttp://a.test\n");
  EXPECT_EQ(latest("after"), R"({"per_user":2})");
  call(token, "POST", "link-import", "url,code,password\nhttp://a.test,abc,hunter2\n");
  EXPECT_EQ(latest("after/created"), "1");
  call(token, "DELETE", "links/abc");
  EXPECT_EQ(latest("before/long_url") + latest("after"), "http://a.testnull");
  call(token, "PUT", "limits/z?key=hunter2", R"({"limit":9})");
  EXPECT_THAT(latest("subject"), StartsWith("sha256:"));
  call(token, "PUT", "consumers/acme");
  const std::string key = call(token, "POST", "consumers/acme/keys").json("/data/key");
  EXPECT_THAT(gateway.admin("GET", "audit").body,
              AllOf(Not(HasSubstr("hunter2")), Not(HasSubstr(key)), Not(HasSubstr("pbkdf2"))));
  const std::string cursor = gateway.admin("GET", "audit?limit=1").json("/data/next_cursor");
  EXPECT_EQ(gateway.admin("GET", "audit?cursor=" + cursor).json("/data/entries/0/action"), "putConsumer");
}

TEST(AuditLog, OutlastsAnOutageAndIsBounded) {
  RedisServer redis;
  const Gateway gateway{redis.block("timeout 1s;") + "rate_limit_zone z key=a rate=5/1h store=local;",
                        "location / { rate_limit z; respond 200; }" + observed};
  redis.kill();
  ASSERT_EQ(gateway.admin("PUT", "limits/z?key=a", R"({"limit":9})").status, 200);
  redis.start();
  ASSERT_TRUE(eventually([&] { return gateway.admin("GET", "audit").json("/data/entries/0/after/limit") == "9"; }));
  redis.command({"EVAL", "for i = 1, 10000 do redis.call('ZADD', KEYS[1], i, i) end", "1", "sluice:admin:1:audit"});
  gateway.admin("DELETE", "limits/z?key=a");
  EXPECT_EQ(redis.command({"ZCARD", "sluice:admin:1:audit"}).number(), 10'000);
}

}  // namespace
}  // namespace sluice::test
