// Consumers and their keys, over two gateways.

#include "support/consumers.hpp"

#include "support/any_redis.hpp"
#include "support/config_check.hpp"
#include "support/harness.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

const std::string routes = observed + R"(
    location /api { auth_consumer on; respond 200 "$consumer $consumer_plan $consumer_meta_region"; }
    location /bearer { auth_consumer on header=Authorization; respond 200 $consumer; })";

class Consumers : public AnyRedis {
 protected:
  static std::string seen_by(const Gateway& gateway, const std::string& key) {
    const Response response = gateway.get("/api", with_key(key));
    return response.status == 200 ? response.body : response.json("/error");
  }
  void expect_everywhere(const std::string& key, const std::string& seen) {
    EXPECT_EQ(seen_by(first, key), seen);
    EXPECT_TRUE(eventually([&] { return seen_by(second, key) == seen; })) << seen_by(second, key);
  }

  Gateway first{block("timeout 2s;"), routes, {.main = "worker_processes 2;"}};
  Gateway second{block("timeout 2s;"), routes};
};
SLUICE_ON_ANY_REDIS(Consumers);

TEST_P(Consumers, EveryChangeReachesEveryGateway) {
  const std::string key = new_key(first, "acme", R"({"plan":"free","meta":{"region":"eu"}})");
  expect_everywhere(key, "acme free eu");
  EXPECT_EQ(second.get("/bearer", {{"Authorization", "Bearer " + key}}).body, "acme");
  first.admin("PUT", "consumers/acme", R"({"plan":"pro"})");
  expect_everywhere(key, "acme pro eu");
  first.admin("PUT", "consumers/acme", R"({"disabled":true})");
  expect_everywhere(key, "consumer_disabled");

  const std::string next = new_key(first, "acme", R"({"disabled":false})");
  expect_everywhere(key, "acme pro eu");
  EXPECT_EQ(first.admin("DELETE", "consumers/acme/keys/" + key.substr(4, 16)).status, 200);
  expect_everywhere(key, "invalid_api_key");
  expect_everywhere(next, "acme pro eu");
  first.admin("DELETE", "consumers/acme");
  first.admin("PUT", "consumers/acme", "{}");
  expect_everywhere(next, "invalid_api_key");
}

TEST_P(Consumers, KnownAndGuessedKeysCostNoCallToRedis) {
  const std::string key = new_key(first, "acme");
  ASSERT_TRUE(eventually([&] {
    const long long before = calls("evalsha");
    return seen_by(second, key) == "acme  " && calls("evalsha") == before;
  }));
  const long long before = calls("evalsha") + calls("get");
  HttpClient client = second.connect();
  for (int i = 0; i < 300; ++i) {
    ASSERT_EQ(client.get("/api", with_key(key)).status, 200);
    ASSERT_EQ(client.get("/api", with_key(fmt::format("{}{:020x}", key.substr(0, 48), i))).status, 401);
    ASSERT_EQ(client.get("/api", with_key(fmt::format("{}{:063x}", key.substr(0, 5), i))).status, 401);
  }
  EXPECT_LT(calls("evalsha") + calls("get") - before, 30);
}

TEST_P(Consumers, AKnownKeyOutlivesRedisAndARevokedOneStaysRevoked) {
  const std::string kept = new_key(first, "acme");
  const std::string revoked = new_key(first, "acme");
  const std::string unseen = new_key(first, "acme");
  expect_everywhere(kept, "acme  ");
  expect_everywhere(revoked, "acme  ");
  first.admin("DELETE", "consumers/acme/keys/" + revoked.substr(4, 16));
  expect_everywhere(revoked, "invalid_api_key");
  for (RedisServer* server : primaries()) server->kill();
  EXPECT_TRUE(throughout(1500ms, [&] {
    return seen_by(first, kept) == "acme  " && seen_by(second, kept) == "acme  " &&
           first.get("/api", with_key(revoked)).status != 200 && second.get("/api", with_key(revoked)).status != 200;
  }));
  EXPECT_EQ(seen_by(second, unseen), "redis_unavailable");
}

TEST_P(Consumers, AKeyExpiresAndIsNeverStoredOrShownAgain) {
  first.admin("PUT", "consumers/acme", "{}");
  const std::string expiry = fmt::format(R"({{"expires_at":{}}})", std::time(nullptr) + 3);
  const std::string key = first.admin("POST", "consumers/acme/keys", expiry).json("/data/key");
  EXPECT_EQ(seen_by(first, key), "acme  ");
  EXPECT_THAT(first.admin("GET", "consumers/acme").body,
              AllOf(HasSubstr(key.substr(4, 16)), Not(HasSubstr(key.substr(20, 16)))));
  for (const RedisServer* server : primaries()) {
    for (const std::string& name : server->keys()) {
      if (!name.ends_with(":records")) continue;
      EXPECT_THAT(server->command({"HGET", name, "acme"}).text, AllOf(HasSubstr(sha256_hex(key)), Not(HasSubstr(key))));
    }
  }
  EXPECT_TRUE(eventually([&] { return seen_by(first, key) == "invalid_api_key"; }));
}

TEST_P(Consumers, KeysThatAreIssuedAtOnceAreAllKept) {
  first.admin("PUT", "consumers/acme", "{}");
  std::vector<std::string> keys(16);
  in_parallel(16, [&](int i) {
    keys[i] = (i % 2 == 0 ? first : second).admin("POST", "consumers/acme/keys").json("/data/key");
  });
  for (const std::string& key : keys) EXPECT_EQ(seen_by(first, key), "acme  ");
}

TEST_P(Consumers, TheListIsInOrderAndPaged) {
  for (int i = 10; i < 35; ++i) first.admin("PUT", fmt::format("consumers/c{}", i), "{}");
  const Response page = second.admin("GET", "consumers?limit=20");
  EXPECT_EQ(page.json("/data/total"), "25");
  EXPECT_EQ(page.json("/data/consumers/19/name"), "c29");
  const Response rest = second.admin("GET", "consumers?limit=20&cursor=" + page.json("/data/next_cursor"));
  EXPECT_EQ(rest.json("/data/consumers/0/name"), "c30");
  EXPECT_EQ(rest.json("/data/next_cursor"), "null");
  EXPECT_EQ(occurrences(second.admin("GET", "consumers?prefix=c2").body, "\"name\""), 10U);
}

TEST(Consumer, BadInputIsRefusedAndChangesNothing) {
  const Gateway gateway{"", routes};
  gateway.admin("PUT", "consumers/acme", R"({"plan":"free"})");
  for (const char* body : {R"({"plan":"a\nb"})", R"({"plna":"pro"})", R"({"plan":"pro","meta":{"a-b":1}})",
                           R"({"plan":"pro","meta":{"a":{}}})", R"({"plan":"pro","disabled":7})"})
    EXPECT_TRUE(is_error(gateway.admin("PUT", "consumers/acme", body), 400)) << body;
  EXPECT_EQ(gateway.admin("GET", "consumers/acme").json("/data/plan"), "free");
  EXPECT_TRUE(is_error(gateway.admin("POST", "consumers/acme/keys", R"({"expires_at":1700000000})"), 400));
  EXPECT_TRUE(is_error(gateway.admin("POST", "consumers/nobody/keys"), 404));
  EXPECT_TRUE(is_error(gateway.admin("PUT", "consumers/" + repeat("n", 129), "{}"), 400));
  for (int i = 0; i < 32; ++i) new_key(gateway, "acme");
  EXPECT_EQ(gateway.admin("POST", "consumers/acme/keys").json("/error"), "too_many_keys");
  EXPECT_EQ(gateway.get("/api").json("/error"), "missing_api_key");
  EXPECT_THAT(refusal_of("", "location / { return 200 $consumer; }"), HasSubstr("$consumer"));
}

TEST(JwtRequirements, EachMustHoldAndGivesItsOwnStatus) {
  const Signer signer{"HS256"};
  const Gateway gateway{"auth_jwt_key_file keys;",
                        "location / { auth_jwt api; auth_jwt_require $jwt_claim_sub; auth_jwt_require $jwt_claim_admin "
                        "error=403; respond 200; }",
                        {.files = {{"keys", signer.jwks()}}}};
  const auto status = [&](const std::string& claims) {
    return gateway.get("/", {{"Authorization", "Bearer " + signer.sign(R"({"exp":4e9,)" + claims + "}")}}).status;
  };
  EXPECT_EQ(status(R"("admin":1)"), 401);
  EXPECT_EQ(status(R"("sub":"ann","admin":0)"), 403);
  EXPECT_EQ(status(R"("sub":"ann","admin":false)"), 403);
  EXPECT_EQ(status(R"("sub":"ann","admin":true)"), 200);
}

TEST(Consumer, ACacheDoesNotShareOnePageBetweenTwo) {
  const Gateway gateway{
      "", observed + "location / { auth_consumer on header=X-Pass; cache key=$uri ttl=1h; respond 200 $consumer; }"};
  for (const char* name : {"ann", "bob"}) EXPECT_EQ(gateway.get("/", {{"X-Pass", new_key(gateway, name)}}).body, name);
}

}  // namespace
}  // namespace sluice::test
