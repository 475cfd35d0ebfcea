// Who is asking is read as a backend would read it, and never before it is known.
#include "support/config_check.hpp"
#include "support/harness.hpp"
#include "support/links.hpp"
#include "support/sales.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

Headers bearing(const Signer& signer, std::string_view more_claims) {
  return {{"Authorization", "Bearer " + signer.sign(fmt::format(R"({{"exp":4000000000{}}})", more_claims))}};
}

class Identity : public Test {
 protected:
  Gateway with_tokens(std::string_view http, const std::string& server) const {
    return {http, "auth_jwt api; auth_jwt_key_file jwks;" + server, {.files = {{"jwks", signer_.jwks()}}}};
  }

  Signer signer_{"HS256"};
};

TEST_F(Identity, ATokenForAnAudienceNeedsARouteThatNamesOne) {
  const Gateway gateway =
      with_tokens("", "location / { respond 200; } location /any { auth_jwt_audience any; respond 200; }");
  const Headers foreign = bearing(signer_, R"(,"aud":"other-app")");
  EXPECT_THAT(gateway.get("/", foreign), FieldsAre(401, _, HasSubstr("auth_jwt_audience"), _));
  EXPECT_EQ(gateway.get("/any", foreign).status, 200);
  EXPECT_EQ(gateway.get("/", bearing(signer_, "")).status, 200);
}

TEST_F(Identity, AConditionOnAClaimWaitsForTheToken) {
  const Gateway gateway = with_tokens("", R"(location / {
      if ($arg_moved) { return 302 /elsewhere; }
      if ($jwt_claim_plan = free) { return 403; }
      respond 200; })");
  EXPECT_EQ(gateway.get("/", bearing(signer_, R"(,"plan":"free")")).status, 403);
  EXPECT_EQ(gateway.get("/", bearing(signer_, R"(,"plan":"gold")")).status, 200);
  EXPECT_EQ(gateway.get("/").status, 401);
  EXPECT_EQ(gateway.get("/?moved=1").status, 302);
}

TEST_F(Identity, ReadingAMapEarlyDoesNotSwitchALimitOff) {
  const Gateway gateway = with_tokens(R"(map $jwt_claim_plan $metered { free $jwt_claim_sub; }
      rate_limit_zone mapped key=$metered rate=1/h empty=skip store=local;
      rate_limit_zone copied key=$copy rate=1/h empty=skip store=local;)",
                                      R"(
      location /set  { set $copy $metered; rate_limit mapped; respond 200; }
      location /copy { set $copy $metered; rate_limit copied; respond 200; }
      location /lua  { rewrite_by_lua_block { local _ = ngx.var.metered } rate_limit mapped; respond 200; })");
  for (const std::string path : {"/set", "/copy", "/lua"}) {
    const Headers user = bearing(signer_, fmt::format(R"(,"plan":"free","sub":"{}")", path));
    EXPECT_EQ(gateway.get(path, user).status, 200);
    EXPECT_EQ(gateway.get(path, user).status, 429) << path;
  }
}

TEST_F(Identity, WhatACheckOrAScriptSetsIsReadAfterIt) {
  const Backend backend{[](Call& call) { call.reply({.headers = {{"X-Role", call.request.header("X-Role")}}}); }};
  const Gateway gateway{backend.upstream() + "rate_limit_zone user key=$user rate=1/h store=local;",
                        R"(
      location /guard { set $user ""; access_by_lua_block { ngx.var.user = ngx.var.arg_u } redis_guard ban.lua arg=$user; respond 200; }
      location /role { auth_request /check; auth_request_set $role $upstream_http_x_role; if ($role = banned) { return 403; } respond 200; }
      location /check { proxy_pass http://backend; }
      location /lua { set $user ""; access_by_lua_block { ngx.var.user = ngx.var.arg_u } rate_limit user; respond 200; })",
                        {.files = {{"ban.lua", "return ARGV[1] ~= 'eve'"}}}};
  EXPECT_EQ(gateway.get("/guard?u=ann").status, 200);
  EXPECT_NE(gateway.get("/guard?u=eve").status, 200);
  EXPECT_EQ(gateway.get("/role", {{"X-Role", "banned"}}).status, 403);
  EXPECT_EQ(gateway.get("/role", {{"X-Role", "member"}}).status, 200);
  EXPECT_THAT(gateway.statuses("/lua?u=ann", 2), ElementsAre(200, 429));
  EXPECT_EQ(gateway.get("/lua?u=bob").status, 200);
}

TEST_F(Identity, AVariableThatCouldNotHaveAValueYetIsRefusedByName) {
  const auto names = [](const char* variable) { return HasSubstr(fmt::format("\"{}\" too early", variable)); };
  EXPECT_THAT(refusal_of("rate_limit_zone z key=a rate=1/s cost=$upstream_http_x_cost;", ""),
              names("$upstream_http_x_cost"));
  EXPECT_THAT(refusal_of("map $status $m { 200 a; } rate_limit_zone z key=$m rate=1/s;", ""), names("$m"));
  EXPECT_THAT(refusal_of("", "auth_key keys; if ($api_key_name = ann) { return 403; }"), names("$api_key_name"));
  EXPECT_THAT(refusal_of("", "location / { auth_key keys; if ($jwt_claim_sub) { return 403; } }"),
              names("$jwt_claim_sub"));
  EXPECT_THAT(refusal_of("", "location / { if ($rate_limit_remaining = 0) { return 403; } }"),
              names("$rate_limit_remaining"));
  EXPECT_THAT(refusal_of("", "location / { cache key=$upstream_addr$uri ttl=1m; }"), names("$upstream_addr"));
  EXPECT_EQ(refusal_of("", "location @moved { set $to $upstream_http_location; proxy_pass $to; }"), "(accepted)");
}

TEST_F(Identity, WrongKeysUseUpALimitByAddressAndARefusalByAnotherZoneDoesNot) {
  const Gateway gateway{
      "rate_limit_zone address key=$remote_addr rate=4/h; rate_limit_zone user key=$api_key_name rate=1/h;",
      "location / { auth_key keys; rate_limit address user; respond 200; }",
      {.files = {{"keys", "ann " + sha256_hex("right")}}}};
  const Response first = gateway.get("/", {{"X-API-Key", "right"}});
  EXPECT_THAT(first.header("RateLimit"), AllOf(HasSubstr("\"address\";r=3"), HasSubstr("\"user\";r=0")));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(gateway.get("/", {{"X-API-Key", "right"}}).status, 429);
  std::vector<int> statuses(5);
  for (int& status : statuses) status = gateway.get("/", {{"X-API-Key", "wrong"}}).status;
  EXPECT_THAT(statuses, ElementsAre(401, 401, 401, 429, 429));
}

TEST_F(Identity, EverySpellingOfAValueHasOneBudget) {
  const Gateway gateway{
      R"(rate_limit_zone arg key=$arg_user rate=1/h; rate_limit_zone token key=$http_authorization rate=1/h;)", R"(
      location /arg { rate_limit arg; respond 200; }
      location /token { rate_limit token; respond 200; }
      location /store { redis_command ECHO $arg_user; }
      location /nginx { return 200 $arg_user; })"};
  EXPECT_EQ(gateway.get("/arg?user=ann").status, 200);
  for (const char* query : {"user=%61nn", "USER=x&user=ann", "%75ser=ann", "user=ann&user=%61nn"}) {
    EXPECT_EQ(gateway.get(fmt::format("/arg?{}", query)).status, 429) << query;
  }
  EXPECT_EQ(gateway.get("/token", {{"Authorization", "Bearer abc"}}).status, 200);
  EXPECT_EQ(gateway.get("/token", {{"Authorization", "bearer   abc"}}).status, 429);
  EXPECT_EQ(gateway.get("/store?user=Zo%c3%ab+Lee").json("/data"), "Zoë Lee");
  EXPECT_EQ(gateway.get("/nginx?USER=%61&user=b").body, "%61");
}

TEST_F(Identity, ARepeatWithAnotherValueIsRefused) {
  const Gateway gateway{"rate_limit_zone all key=$arg_u$cookie_u$http_x_u$form_u$json_u rate=99/h store=local;",
                        "location / { rate_limit all; respond 200; } location /key { auth_key keys; respond 200; }",
                        {.files = {{"keys", "ann " + sha256_hex("right")}}}};
  const std::vector<Request> requests{{"GET", "/?u=a&u=b"},
                                      {"GET", "/", {{"Cookie", "u=a; u=b"}}},
                                      {"GET", "/", {{"X-U", "a"}, {"X-U", "b"}}},
                                      {"POST", "/", {}, "u=a&u=b"},
                                      {"POST", "/", {}, R"({"u":"a","u":"b"})"},
                                      {"GET", "/", {{"Authorization", "a"}, {"Authorization", "b"}}},
                                      {"GET", "/key", {{"X-API-Key", "right"}, {"X-API-Key", "other"}}}};
  for (const Request& request : requests) EXPECT_TRUE(is_error(gateway.request(request), 400)) << serialize(request);
}

TEST_F(Identity, EveryWorkerKeepsRefusingWhatItsGatewayKnewWhenRedisGoes) {
  RedisServer redis;
  const Gateway gateway{redis.block() + "rate_limit_zone quota key=$arg_u rate=2/h on_error=allow;",
                        "location / { rate_limit quota; respond 200; }" + observed,
                        {.main = "worker_processes 3;"}};
  EXPECT_THAT(gateway.statuses("/?u=refused", 3), ElementsAre(200, 200, 429));
  EXPECT_THAT(gateway.statuses("/?u=spent", 2), Each(200));
  EXPECT_THAT(gateway.statuses("/?u=reset", 3), ElementsAre(200, 200, 429));
  EXPECT_EQ(gateway.admin("DELETE", "limits/quota?key=reset").status, 200);
  EXPECT_EQ(gateway.admin("PUT", "limits/quota?key=blocked", R"({"limit":0})").status, 200);
  redis.kill();
  ASSERT_TRUE(gateway.logs_error("is down"));
  for (const char* user : {"refused", "spent", "blocked"})
    EXPECT_THAT(gateway.statuses(fmt::format("/?u={}", user), 12), Each(429)) << user;
  EXPECT_EQ(gateway.get("/?u=reset").status, 200);
}

TEST_F(Identity, EveryCommonAlgorithmVerifies) {
  std::deque<Signer> signers;
  std::string keys;
  for (const char* algorithm : {"RS384", "RS512", "PS256", "PS384", "PS512", "ES384", "ES512", "EdDSA"}) {
    keys += (keys.empty() ? "" : ",") + signers.emplace_back(algorithm, algorithm).jwk();
  }
  const Gateway gateway{"",
                        "auth_jwt api; auth_jwt_key_file jwks; location / { respond 200; }",
                        {.files = {{"jwks", R"({"keys":[)" + keys + "]}"}}}};
  for (const Signer& signer : signers) EXPECT_EQ(gateway.get("/", bearing(signer, "")).status, 200) << signer.jwk();
  for (const char* algorithm : {"PS256", "ES384", "EdDSA"})
    EXPECT_EQ(gateway.get("/", bearing(Signer{algorithm, algorithm}, "")).status, 401);
}

class PublishedKeys : public Test {
 protected:
  void publish(std::string text) {
    const std::scoped_lock lock{mutex_};
    published_ = std::move(text);
  }

  Gateway trusting(std::string_view options) const {
    return {"", fmt::format("auth_jwt api; auth_jwt_key_url http://{}/ {}; location / {{ respond 200; }}",
                            issuer_.address(), options)};
  }

  const Signer signer_{"ES256", "one"};
  std::mutex mutex_;
  std::string published_ = signer_.jwks();
  Backend issuer_{[this](Call& call) {
    const std::scoped_lock lock{mutex_};
    call.reply({.body = published_});
  }};
};

TEST_F(PublishedKeys, AnEmptySetLeavesTheGoodKeysUntilTheyAreTooOld) {
  const Gateway gateway = trusting("refresh=100ms max_stale=3s");
  EXPECT_EQ(gateway.get("/", bearing(signer_, "")).status, 200);
  publish(R"({"keys":[]})");
  ASSERT_TRUE(gateway.logs_error("no usable public key"));
  EXPECT_EQ(gateway.get("/", bearing(signer_, "")).status, 200);
  EXPECT_TRUE(eventually([&] { return gateway.get("/", bearing(signer_, "")).status == 503; }));
}

TEST_F(PublishedKeys, ANewKeyUnderAnOldIdIsFetched) {
  const Gateway gateway = trusting("");
  ASSERT_TRUE(issuer_.receives(1));
  EXPECT_EQ(gateway.get("/", bearing(signer_, "")).status, 200);
  const Signer successor{"ES256", "one"};
  publish(successor.jwks());
  EXPECT_TRUE(eventually([&] { return gateway.get("/", bearing(successor, "")).status == 200; }));
}

TEST_F(PublishedKeys, ASecretThatAnyoneCanReadIsNotTrusted) {
  const Signer secret{"HS256", "two"};
  publish(R"({"keys":[)" + signer_.jwk() + ',' + secret.jwk() + "]}");
  const Gateway gateway = trusting("");
  EXPECT_EQ(gateway.get("/", bearing(signer_, "")).status, 200);
  EXPECT_EQ(gateway.get("/", bearing(secret, "")).status, 401);
}

TEST_F(Identity, ATokenFromAClockThatIsSlightlyAheadIsValid) {
  const Gateway gateway = with_tokens("", "location / { respond 200; }");
  EXPECT_EQ(gateway.get("/", bearing(signer_, fmt::format(R"(,"nbf":{})", std::time(nullptr) + 3))).status, 200);
  EXPECT_EQ(gateway.get("/", bearing(signer_, fmt::format(R"(,"nbf":{})", std::time(nullptr) + 60))).status, 401);
}

TEST_F(Identity, ANestedClaimCanBeRead) {
  const Gateway gateway = with_tokens(
      "", R"(location / { respond 200 "${jwt_claim_realm_access.roles}|${jwt_claim_a.b.c}|${jwt_claim_a.x}"; })");
  EXPECT_EQ(gateway.get("/", bearing(signer_, R"(,"realm_access":{"roles":["x","y"]},"a.b":{"c":1})")).body, "x,y|1|");
}

TEST_F(Identity, AStrangerLearnsNoReferrerAddressOrChosenCode) {
  const Backend backend;
  const Gateway gateway{backend.upstream(),
                        link_routes + "location = /health { health; } location /a/ { proxy_pass http://backend; }" +
                            "location /b/ { proxy_pass http://127.0.0.1:9; }"};
  shorten(gateway, "url=http://a.test/&custom_code=my-secret");
  visit(gateway, "my-secret", {{"Referer", "https://intranet.test/"}});
  ASSERT_TRUE(counts(gateway, "my-secret", 1));
  EXPECT_THAT(gateway.get("/api/stats?code=my-secret"), FieldsAre(200, _, Not(HasSubstr("intranet")), _));
  EXPECT_THAT(statistic(gateway, "my-secret", "referrers"), HasSubstr("intranet"));

  const std::string generated = shorten(gateway, "url=http://a.test/&reuse=1");
  EXPECT_NE(generated, "my-secret");
  EXPECT_EQ(shorten(gateway, "url=http://a.test/&reuse=1"), generated);

  const Response health = gateway.get("/health");
  EXPECT_EQ(health.json("/data/upstreams/backend/status"), "up");
  EXPECT_THAT(health.body, Not(HasSubstr("127.0.0.1")));
}

TEST_F(Identity, OnlyWhatMustWaitForAnIdentityDoes) {
  const Gateway gateway = with_tokens("", R"(
      location /a { set $u $jwt_claim_sub; set $t one; if ($request_method = OPTIONS) { return 204; }
                    rewrite_by_lua_block { ngx.header["X-T"] = ngx.var.t } respond 200 $u; }
      location /b { auth_jwt api token=$u; set $u $cookie_t; if ($u = "") { set $u $arg_t; } respond 200; }
      location /c { if ($jwt_claim_plan = free) { return 403; } return 200; })");
  const Headers ann = bearing(signer_, R"(,"sub":"ann","plan":"free")");
  EXPECT_THAT(gateway.get("/a", ann), FieldsAre(200, Contains(Pair(StrCaseEq("X-T"), "one")), "ann", _));
  EXPECT_EQ(gateway.request({"OPTIONS", "/a"}).status, 204);
  EXPECT_EQ(gateway.get("/b?t=" + ann[0].second.substr(7)).status, 200);
  EXPECT_EQ(gateway.get("/c", ann).status, 403);
  EXPECT_THAT(
      refusal_of("", "location / { auth_key keys; rewrite_by_lua_block { local name = ngx.var.api_key_name } }"),
      HasSubstr("too early"));
}

TEST_F(Identity, ALimitWhoseKeyIsReadyRunsBeforeAScriptThatAnswers) {
  const Gateway gateway{
      "rate_limit_zone set key=$k rate=1/h empty=skip; rate_limit_zone lua key=$l rate=1/h empty=skip;", R"(
      access_by_lua_block { ngx.exit(401) }
      location /set { set $k ""; if ($arg_a) { set $k $remote_addr; } rate_limit set; }
      location /lua { set $l ""; rewrite_by_lua_block { ngx.var.l = "ann" } rate_limit lua; })"};
  for (const char* target : {"/set?a=1", "/lua"})
    EXPECT_THAT(gateway.statuses(target, 2), ElementsAre(401, 429)) << target;
}

TEST_F(Identity, AZoneCountsByNameWhereALaterLocationAuthenticates) {
  const Gateway gateway{
      "rate_limit_zone user key=$api_key_name rate=2/h;",
      "rate_limit user; location / { try_files $uri @app; } location @app { auth_key keys; respond 200; }",
      {.files = {{"keys", "ann " + sha256_hex("ann") + "\nbob " + sha256_hex("bob")}}}};
  std::vector<int> statuses;
  for (const char* key : {"ann", "ann", "ann", "bob"})
    statuses.push_back(gateway.get("/x", {{"X-API-Key", key}}).status);
  EXPECT_THAT(statuses, ElementsAre(200, 200, 429, 200));
}

TEST_F(Identity, ASecretThatTakesADetourIntoAKeyIsStoredAsADigest) {
  const RedisServer redis;
  const Gateway gateway = with_tokens(
      redis.block() + R"conf(map $arg_t $known { "~^(?<start>.{20})" 1; }
      rate_limit_zone group key=$1 rate=9/h; rate_limit_zone named key=$known$start rate=9/h; rate_limit_zone lua key=$filled rate=9/h;)conf",
      R"conf(location / { auth_jwt api token=$arg_t; set $filled ""; rewrite_by_lua_block { ngx.var.filled = ngx.var.arg_t }
          if ($arg_t ~ "(.+)") { } rate_limit group lua named; cache key=$jwt_claim_sub$request_uri ttl=1m; respond 200; })conf");
  const std::string token = signer_.sign(R"({"exp":4e9,"sub":"a"})");
  ASSERT_EQ(gateway.get("/?t=" + token).header("X-Cache"), "MISS");
  EXPECT_THAT(redis.keys(), AllOf(Contains(HasSubstr(":lua:")), Each(Not(HasSubstr(token.substr(0, 20))))));
}

}  // namespace
}  // namespace sluice::test
