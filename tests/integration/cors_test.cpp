// Calls from other origins.

#include "support/browser.hpp"
#include "support/config_check.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr const char* allowed = "Access-Control-Allow-Origin";

Request preflight(const std::string& target, const std::string& origin) {
  return {
      "OPTIONS",
      target,
      {{"Origin", origin}, {"Access-Control-Request-Method", "PUT"}, {"Access-Control-Request-Headers", "x-api-key"}}};
}

class Cors : public Test {
 protected:
  Backend backend{replies({.headers = {{allowed, "*"}, {"Vary", "Accept"}}, .body = "page"})};
  Gateway gateway{backend.upstream() + "rate_limit_zone one key=all rate=1/1h store=local;", R"(
      cors https://app.test https://*.shop.test http://localhost:@PORT@ credentials expose=X-Id;
      location /private { auth_consumer on; rate_limit one; proxy_pass http://backend; }
      location /limited { rate_limit one; proxy_pass http://backend; }
      location /cached  { cache key=$uri ttl=1h; proxy_pass http://backend; }
      location /public  { cors * methods=get,post max_age=1h; respond 200; }
      location /off     { cors off; proxy_pass http://backend; })"};
  Headers from_app{{"Origin", "https://app.test"}};
};

TEST_F(Cors, APreflightComesBeforeAuthenticationAndLimits) {
  const Response answer = gateway.request(preflight("/private", "https://app.test"));
  EXPECT_EQ(answer.status, 204);
  EXPECT_EQ(answer.header(allowed), "https://app.test");
  for (const auto& [name, value] : Headers{{"Credentials", "true"}, {"Methods", "PUT"}, {"Headers", "x-api-key"}})
    EXPECT_EQ(answer.header("Access-Control-Allow-" + name), value);
  EXPECT_EQ(gateway.get("/limited").status, 200);
  const Response open = gateway.request(preflight("/public", "https://any.test"));
  EXPECT_EQ(open.header(allowed) + open.header("Access-Control-Allow-Methods") + open.header("Access-Control-Max-Age"),
            "*GET, POST3600");
}

TEST_F(Cors, OnlyTheListedOriginsAreAllowed) {
  EXPECT_EQ(gateway.request(preflight("/cached", "https://a.b.shop.test")).status, 204);
  for (const char* origin : {"https://app.test.evil.test", "http://app.test", "https://evilshop.test", "null",
                             "https://shop.test", "https://evil.test/.shop.test"}) {
    EXPECT_TRUE(is_error(gateway.request(preflight("/cached", origin)), 403)) << origin;
    EXPECT_EQ(gateway.get("/cached", {{"Origin", origin}}).header(allowed), absent) << origin;
  }
  EXPECT_EQ(gateway.get("/off", from_app).header(allowed), "*");
}

TEST_F(Cors, RefusalsAndCachedPagesAreMarkedForWhoeverAsks) {
  gateway.get("/limited");
  for (const char* target : {"/private", "/limited", "/missing", "/cached", "/cached"}) {
    const Response response = gateway.get(target, from_app);
    EXPECT_EQ(response.header(allowed), "https://app.test") << target;
    EXPECT_THAT(response.header("Vary"), HasSubstr("Origin"));
    EXPECT_THAT(response.header("Access-Control-Expose-Headers"), StartsWith("X-Id, Retry-After"));
  }
  EXPECT_EQ(gateway.get("/cached", {{"Origin", "https://x.shop.test"}}).header(allowed), "https://x.shop.test");
}

TEST_F(Cors, ABrowserCanReadARefusal) {
  gateway.get("/limited");
  Browser browser{fmt::format("http://localhost:{}/off", gateway.port())};
  browser.evaluate(fmt::format(R"(fetch("http://127.0.0.1:{}/limited", {{method: "PUT", credentials: "include"}})
      .then((reply) => reply.status + " " + reply.headers.get("X-RateLimit-Limit"), String)
      .then((text) => document.body.textContent = text))",
                               gateway.port()));
  EXPECT_TRUE(browser.shows("429 1")) << browser.text();
}

TEST(CorsDirective, WhatIsUnsafeOrNoOriginIsRefused) {
  EXPECT_THAT(refusal_of("", "cors * credentials;"), HasSubstr("list the origins"));
  for (const char* origin : {"app.test", "https://app.test/path", "https://a.*.test"})
    EXPECT_THAT(refusal_of("", fmt::format("cors {};", origin)), HasSubstr("an origin such as"));
}

}  // namespace
}  // namespace sluice::test
