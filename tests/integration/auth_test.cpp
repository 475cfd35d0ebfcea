// API keys and auth_request.

#include "support/harness.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

TEST(ApiKey, NamesItsHolderForLimitsAndBackends) {
  Gateway gateway{"rate_limit_zone z key=$api_key_name rate=2/1h store=local;",
                  R"(
      auth_key keys;
      location / { rate_limit z; respond 200 $api_key_name; }
      location /other { auth_key keys header=X-Token; respond 200 $api_key_name; }
      location /open { auth_key off; respond 200; })",
                  {.files = {{"keys", fmt::format("acme {}\nacme {}\nbolt {}\n", sha256_hex("old"), sha256_hex("new"),
                                                  sha256_hex("b"))}}}};
  EXPECT_EQ(gateway.get("/").json("/error"), "missing_api_key");
  EXPECT_EQ(gateway.get("/", {{"X-API-Key", sha256_hex("old")}}).json("/error"), "invalid_api_key");
  EXPECT_EQ(gateway.get("/", {{"X-API-Key", "old"}}).body, "acme");
  EXPECT_EQ(gateway.get("/", {{"x-api-key", "new"}}).body, "acme");
  EXPECT_EQ(gateway.get("/", {{"X-API-Key", "new"}}).status, 429);
  EXPECT_TRUE(is_error(gateway.get("/other", {{"X-API-Key", "b"}}), 401));
  EXPECT_EQ(gateway.get("/other", {{"X-Token", "b"}}).body, "bolt");
  EXPECT_EQ(gateway.get("/open").status, 200);
}

TEST(ApiKey, AReloadWithdrawsAKeyAndAnErrorDoesNotShowOne) {
  const std::string server = "location / { auth_key keys; respond 200; }";
  Gateway gateway{"", server, {.files = {{"keys", "acme " + sha256_hex("k")}}}};
  write_file(gateway.path("keys"), "# customers\nacme sk_live_plain\n");
  EXPECT_THAT(gateway.reload("", server).err, AllOf(HasSubstr("line 2 needs"), Not(HasSubstr("sk_live"))));
  EXPECT_EQ(gateway.get("/", {{"X-API-Key", "k"}}).status, 200);
  write_file(gateway.path("keys"), "");
  ASSERT_EQ(gateway.reload("", server).status, 0);
  EXPECT_EQ(gateway.get("/", {{"X-API-Key", "k"}}).status, 401);
}

class AuthRequest : public Test {
 protected:
  Backend service{[](Call& call) {
    const std::string wanted = call.request.header("X-Want");
    if (wanted == "half") return call.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nyes"), call.close();
    call.reply(
        {std::stoi(wanted), {{"X-User", "ann"}, {"WWW-Authenticate", "Basic realm=\"shop\""}}, "private detail"});
  }};
  Backend backend;
  Gateway gateway{service.upstream("auth") + backend.upstream() + "rate_limit_zone z key=$user rate=2/1h store=local;",
                  R"(
      location / {
          rate_limit z;
          auth_request /check;
          auth_request_set $user $upstream_http_x_user;
          proxy_set_header X-User $user;
          proxy_pass http://backend;
      }
      location = /check {
          internal;
          proxy_pass http://auth;
          proxy_set_header X-Original "$request_method $request_uri";
      })"};
};

TEST_F(AuthRequest, PassesWithWhatTheServiceSaidAndKeepsTheBodyFromIt) {
  EXPECT_EQ(gateway.post("/order?id=1", "payload", {{"X-Want", "200"}, {"X-User", "root"}}).body, "payload");
  EXPECT_EQ(backend.last_request().header("X-User"), "ann");
  EXPECT_EQ(service.last_request().header("X-Original"), "POST /order?id=1");
  EXPECT_EQ(service.last_request().body, "");
  EXPECT_EQ(gateway.get("/", {{"X-Want", "200"}}).status, 200);
  EXPECT_EQ(gateway.get("/", {{"X-Want", "200"}}).status, 429);
  EXPECT_EQ(gateway.get("/check", {{"X-Want", "200"}}).status, 404);
}

TEST_F(AuthRequest, AnythingButSuccessKeepsTheRequestFromTheBackend) {
  EXPECT_EQ(gateway.get("/", {{"X-Want", "401"}}).header("WWW-Authenticate"), "Basic realm=\"shop\"");
  EXPECT_TRUE(is_error(gateway.get("/", {{"X-Want", "403"}}), 403));
  for (const char* odd : {"302", "404", "500", "half"}) EXPECT_TRUE(is_error(gateway.get("/", {{"X-Want", odd}}), 500));
  service.stop();
  EXPECT_TRUE(is_error(gateway.get("/", {{"X-Want", "200"}}), 500));
  EXPECT_THAT(backend.requests(), IsEmpty());
}

}  // namespace
}  // namespace sluice::test
