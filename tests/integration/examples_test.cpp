// Runs the files in config/examples/ as they are, but for their ports.

#include <filesystem>

#include "support/consumers.hpp"
#include "support/database.hpp"
#include "support/harness.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

WholeFile example(const std::string& name) {
  const std::string text = read_file(source_path("config/examples/" + name));
  return {replace_all(replace_all(text, ":8080", ":@PORT@"), ":9000", fmt::format(":{}", free_port()))};
}

TEST(Examples, EachPassesTheCheckWithoutAWarning) {
  for (const auto& entry : std::filesystem::directory_iterator{source_path("config/examples")}) {
    if (entry.path().extension() != ".conf") continue;
    const Outcome outcome =
        run_sluice({"-tq", "-c", entry.path()},
                   {.env = {"JWKS_URL=http://127.0.0.1:1/", "DB_PASSWORD=none", "PROVIDER_KEY=none"}});
    EXPECT_EQ(outcome.status, 0) << entry.path();
    EXPECT_EQ(outcome.err, "") << entry.path();
  }
}

TEST(Examples, PerAddressOnTheClockMinute) {
  Gateway gateway{example("limit-per-address.conf")};
  const auto second = [] { return std::time(nullptr) % 60; };
  ASSERT_TRUE(eventually([&] { return second() < 50; }));
  EXPECT_THAT(gateway.statuses("/", 12), AllOf(Contains(200).Times(10), Contains(429).Times(2)));
  const auto earliest = 60 - second();
  EXPECT_THAT(std::stol(gateway.get("/").header("Retry-After")), AllOf(Le(earliest + 1), Ge(60 - second() - 5)));
  EXPECT_EQ(gateway.connect({.from = "127.0.0.2"}).get("/").body, "Hello from the backend.\n");
}

TEST(Examples, SlidingLog) {
  Gateway gateway{example("limit-sliding-log.conf")};
  EXPECT_THAT(gateway.statuses("/", 12), AllOf(Contains(200).Times(10), Contains(429).Times(2)));
  EXPECT_THAT(std::stoi(gateway.get("/").header("Retry-After")), AllOf(Gt(45), Le(60)));
}

TEST(Examples, PerUser) {
  Gateway gateway{example("limit-per-user.conf")};
  EXPECT_THAT(gateway.statuses("/?user=ann", 4), ElementsAre(200, 200, 200, 429));
  EXPECT_EQ(gateway.get("/?user=bob").header("RateLimit-Policy"), R"("user";q=3;w=10)");
}

TEST(Examples, ABucketPerProductInTheBody) {
  Gateway gateway{example("limit-per-product.conf")};
  HttpClient client = gateway.connect();
  const auto order = [&](std::string_view id) {
    return client.post("/", fmt::format(R"({{"seckillGoodId":{}}})", id), {{"Content-Type", "application/json"}});
  };
  int passed = 0;
  while (passed < 900 && order("1157197244718385152").status == 200) ++passed;
  EXPECT_THAT(passed, AllOf(Ge(20), Lt(900)));
  EXPECT_EQ(order("1157197244718385153").header("X-RateLimit-Remaining"), "19");
  EXPECT_TRUE(eventually([&] { return order("1157197244718385152").status == 200; }));
  EXPECT_TRUE(is_error(gateway.post("/", "{}"), 403));
}

TEST(Examples, LocalLimitsNeedNoRedis) {
  Gateway gateway{example("limit-local.conf")};
  EXPECT_THAT(gateway.statuses("/api/create", 12), Contains(200).Times(10));
  EXPECT_THAT(gateway.statuses("/abc123", 102), Contains(200).Times(100));
  EXPECT_THAT(gateway.process().children(), IsEmpty());
}

TEST(Examples, ASaleInTheRespFormat) {
  Gateway gateway{example("sale-resp.conf")};
  const auto claim = [&](int product, int user) {
    const Response response = gateway.post("/seckill-provider/api/seckill/redis/token/v2",
                                           fmt::format(R"({{"seckillGoodId":{},"userId":{}}})", product, user));
    EXPECT_EQ(response.status, 200);
    EXPECT_THAT(response.header("Content-Type"), StartsWith("application/json"));
    return response.json("/resp_code") + response.json("/resp_msg") + response.json("/datas");
  };
  gateway.admin("PUT", "sales/42", R"({"total":1})");
  EXPECT_THAT(claim(42, 1), MatchesRegex("0操作成功[0-9a-f]{32}"));
  EXPECT_EQ(claim(42, 1), "-1已经排队过了{}");
  EXPECT_THAT(claim(42, 2), StartsWith("-1库存不足"));
  EXPECT_EQ(claim(43, 2), "-1秒杀商品没有找到{}");
  EXPECT_TRUE(eventually([&] { return claim(42, 2) == "-1抱歉，被限流了{}"; }));
}

TEST(Examples, AnImmediatePurchase) {
  Gateway gateway{example("sale-immediate.conf")};
  gateway.admin("PUT", "sales/1001", R"({"total":1,"hold_seconds":0})");
  EXPECT_EQ(gateway.post("/seckill?product_id=1001&user_id=7", "").json("/data/state"), "confirmed");
  EXPECT_EQ(gateway.post("/seckill?product_id=1001&user_id=8", "").json("/error"), "sold_out");
  EXPECT_EQ(gateway.admin("GET", "sales/1001/orders").json("/data/orders/0/user"), "7");
}

TEST(Examples, ASaleInProduction) {
  const Signer signer{"ES256"};
  const Backend issuer{replies({.body = signer.jwks()})};
  Gateway gateway{example("sale-production.conf"), {.process = {.env = {"JWKS_URL=http://" + issuer.address() + "/"}}}};
  gateway.admin("PUT", "sales/drop", R"({"total":5})");
  const Headers ann{{"Authorization", "Bearer " + signer.sign(R"({"sub":"ann","exp":4070908800})")}};
  EXPECT_EQ(gateway.post("/api/claim", R"({"sale":"drop"})").status, 401);
  const std::string token = gateway.post("/api/claim", R"({"sale":"drop"})", ann).json("/data/token");
  const std::string order = fmt::format(R"({{"sale":"drop","token":"{}"}})", token);
  EXPECT_EQ(gateway.post("/api/order", order, ann).body, "Hello from the backend.\n");
  EXPECT_EQ(gateway.post("/api/order", order, ann).json("/error"), "already_confirmed");
  EXPECT_TRUE(eventually([&] { return gateway.post("/api/claim", R"({"sale":"drop"})", ann).status == 429; }));
  EXPECT_EQ(gateway.get("/api/sale?sale=drop").json("/data/remaining"), "4");
}

TEST(Examples, AnApiInPlansTakesAKeyOrAToken) {
  const Signer signer{"ES256"};
  const Backend issuer{replies({.body = signer.jwks()})};
  Gateway gateway{example("saas-api.conf"), {.process = {.env = {"JWKS_URL=http://" + issuer.address() + "/"}}}};
  const auto token = [&signer](std::string_view scope) {
    const std::string claims = fmt::format(R"({{"org":"acme","plan":"pro","scope":"{}","exp":4070908800}})", scope);
    return Headers{{"Authorization", "Bearer " + signer.sign(claims)}};
  };
  const Headers key = with_key(new_key(gateway, "acme", R"({"plan":"pro"})"));
  EXPECT_EQ(gateway.get("/api/").status, 401);
  EXPECT_EQ(gateway.get("/api/", token("profile")).status, 401);
  EXPECT_EQ(gateway.get("/api/", key).body, "Hello, acme.\n");
  EXPECT_EQ(gateway.get("/api/", token("profile api")).body, "Hello, acme.\n");
  for (const char* scope : {"profile", "api"})
    EXPECT_EQ(gateway.get("/api/", {key[0], token(scope)[0]}).body, "Hello, acme.\n");
  EXPECT_TRUE(usage_becomes(gateway, "monthly?key=acme", 4));
  const Headers free = with_key(new_key(gateway, "small"));
  EXPECT_THAT(gateway.get("/api/", free).header("RateLimit-Policy"),
              StartsWith(R"("burst";q=5;w=1, "monthly";q=10000)"));
}

TEST(Examples, OnlyWrongPasswordsLeadToABan) {
  Gateway gateway{example("login-ban.conf")};
  const Headers right{{"Authorization", "Basic YW5uOnJpZ2h0"}};
  for (int i = 0; i < 10; ++i) ASSERT_EQ(gateway.get("/login", right).status, 200);
  ASSERT_TRUE(count_becomes(gateway, "logins", "127.0.0.1", 0));
  std::atomic<int> guesses = 0;
  in_parallel(30, [&](int) { guesses += gateway.get("/login").status == 401 ? 1 : 0; });
  EXPECT_EQ(guesses, 5);
  EXPECT_GT(std::stoi(gateway.get("/login", right).header("Retry-After")), 3500);
  EXPECT_EQ(gateway.connect({.from = "127.0.0.2"}).get("/login", right).status, 200);
}

TEST(Examples, AUserFromTheCacheOrMysql) {
  const Database database;
  database.execute(
      "CREATE TABLE users (id INT PRIMARY KEY, name TEXT, email TEXT); INSERT INTO users VALUES (1, 'Ann', NULL)");
  Gateway gateway{WholeFile{replace_all(example("cache-user.conf").text, ":3306", fmt::format(":{}", database.port()))},
                  {.process = {.env = {std::string{"DB_PASSWORD="} + Database::password}}}};
  EXPECT_EQ(gateway.get("/api/user/1").json("/data/name"), "Ann");
  database.execute("UPDATE users SET name = 'unseen'");
  EXPECT_EQ(gateway.get("/api/user/1").json("/data/name"), "Ann");
  EXPECT_EQ(gateway.post("/api/user/1/name", R"({"name":"Åsa"})").status, 200);
  EXPECT_TRUE(eventually([&] { return gateway.get("/api/user/1").json("/data/name") == "Åsa"; }));
  const Outcome life =
      run({"redis-cli", "-s", gateway.path("data/cache.sock"), "TTL", "sluice:cache:2:{pages-0}:e:user:1:info"});
  EXPECT_THAT(std::stoi(life.out), AllOf(Gt(500), Le(600)));
  EXPECT_TRUE(is_error(gateway.get("/api/user/2"), 404));
  EXPECT_EQ(gateway.get("/api/user/2").header("X-Cache"), "HIT");
}

TEST(Examples, AReadACounterAndAGuard) {
  GatewayOptions options;
  for (const std::string name : {"count.lua", "limit.lua"})
    options.files.emplace_back("config/" + name, read_file(source_path("config/examples/" + name)));
  Gateway gateway{example("redis-calls.conf"), options};
  EXPECT_TRUE(is_error(gateway.get("/users/1001/name"), 404));
  run({"redis-cli", "-s", gateway.path("data/redis.sock"), "SET", "user:1001:name", "Ann"});
  EXPECT_EQ(gateway.get("/users/1001/name").json("/data"), "Ann");
  in_parallel(50, [&](int) { gateway.get("/views/home"); });
  EXPECT_EQ(gateway.get("/views/home").json("/data"), "51");
  EXPECT_THAT(gateway.statuses("/limited?user=ann", 5), ElementsAre(200, 200, 200, 429, 429));
  EXPECT_EQ(gateway.get("/limited?user=bob").status, 200);
}

}  // namespace
}  // namespace sluice::test
