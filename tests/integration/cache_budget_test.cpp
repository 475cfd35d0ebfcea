// The cache leaves memory, disk and connections to sales, links and limits.
#include <filesystem>

#include "support/any_redis.hpp"
#include "support/harness.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

const std::string cached = std::string{"cache key=$request_uri ttl=1h;"} + proxy_all;

std::size_t used_memory(const RedisServer& redis) {
  const std::string text = redis.command({"INFO", "memory"}).text;
  return std::stoull(text.substr(text.find("used_memory:") + 12));
}

void crawl(const Gateway& gateway, int pages) {
  HttpClient client = gateway.connect();
  for (int i = 0; i < pages; ++i) ASSERT_EQ(client.get(fmt::format("/?n={}", i)).status, 200);
}

class CacheBudget : public AnyRedis {};
SLUICE_ON_ANY_REDIS(CacheBudget);

TEST_P(CacheBudget, ACrawlerPushesOutOnlyTheLeastRecentlyUsedPages) {
  const Backend backend{replies({.body = noise(100 * KiB)})};
  const Gateway gateway{block() + backend.upstream() + "cache_max_size 8m;",
                        std::string{"cache key=$request_uri ttl=1h local_ttl=0;"} + proxy_all};
  crawl(gateway, 400);
  std::size_t stored = 0;
  for (const RedisServer* server : primaries()) {
    for (const std::string& key : server->keys())
      stored += server->command({"MEMORY", "USAGE", key, "SAMPLES", "0"}).number();
  }
  EXPECT_THAT(stored, AllOf(Gt(4 * MiB), Le(8 * MiB)));
  EXPECT_EQ(gateway.get("/?n=399").header("X-Cache"), "HIT");
  EXPECT_EQ(gateway.get("/?n=0").header("X-Cache"), "MISS");
}

TEST(CacheBudgetAlone, ItTakesAtMostAQuarterOfMaxmemory) {
  const RedisServer redis{{"--maxmemory", "16mb"}};
  const Backend backend{replies({.body = noise(100 * KiB)})};
  const Gateway gateway{redis.block() + backend.upstream(),
                        sale_routes + "location / { cache key=$request_uri ttl=1h; proxy_pass http://backend; }"};
  put_sale(gateway, R"({"total":1})");
  crawl(gateway, 300);
  EXPECT_LT(used_memory(redis), 8 * MiB);
  EXPECT_EQ(claim(gateway, "ann").status, 200);
}

TEST(CacheBudgetAlone, MarksOfRepliesThatCannotBeStoredCountToo) {
  const RedisServer redis;
  const Backend backend{replies({.headers = {{"Cache-Control", "private"}}})};
  const Gateway gateway{redis.block() + backend.upstream() + "cache_max_size 64k;", cached};
  crawl(gateway, 600);
  EXPECT_THAT(redis.keys(), SizeIs(Lt(200)));
}

TEST(CacheBudgetAlone, PagesStayOutOfThePrivateServersFileAndThatServerHasACeiling) {
  const Backend backend{replies({.body = noise(100 * KiB)})};
  const Gateway gateway{backend.upstream(),
                        sale_routes + "location / { cache key=$request_uri ttl=1h; proxy_pass http://backend; }"};
  put_sale(gateway, R"({"total":1})");
  crawl(gateway, 50);
  EXPECT_EQ(gateway.get("/?n=1").header("X-Cache"), "HIT");
  const auto ask = [&](std::vector<std::string> words) {
    words.insert(words.begin(), {"redis-cli", "-s", gateway.path("data/redis.sock")});
    return run(words).out;
  };
  EXPECT_THAT(ask({"KEYS", "*"}), AllOf(HasSubstr("sale"), Not(HasSubstr("cache"))));
  EXPECT_GT(std::stoull(lines(ask({"CONFIG", "GET", "maxmemory"})).at(1)), 0U);
  std::size_t on_disk = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator{gateway.path("data")}) {
    if (file.is_regular_file()) on_disk += file.file_size();
  }
  EXPECT_LT(on_disk, 100 * KiB);
}

TEST(CacheBudgetAlone, PagesAndDecisionsUseDifferentConnections) {
  const RedisServer redis{{"--slowlog-log-slower-than", "0", "--slowlog-max-len", "1000"}};
  const Backend backend;
  const Gateway gateway{redis.block() + backend.upstream(),
                        sale_routes + "location / { cache key=$uri ttl=1h; proxy_pass http://backend; }"};
  put_sale(gateway, R"({"total":1})");
  win(gateway, "ann");
  gateway.get("/page");
  std::map<std::string, std::set<std::string>> clients;
  for (const RedisReply& entry : redis.command({"SLOWLOG", "GET", "1000"}).items) {
    const std::vector<RedisReply>& words = entry.items.at(3).items;
    if (words.at(0).text == "EVALSHA") clients[entry.items.at(4).text].insert(words.at(3).text.substr(7, 4));
  }
  EXPECT_THAT(clients, UnorderedElementsAre(Pair(_, ElementsAre("admi", "sale")), Pair(_, ElementsAre("cach"))));
}

TEST(CacheBudgetAlone, ClientsThatStallOnDistinctPagesCannotPinThemAll) {
  constexpr int clients = 150;
  const RedisServer redis;
  const Backend backend{replies({.body = noise(900 * KiB)})};
  Gateway gateway{redis.block() + backend.upstream() + "cache_local_size 4m;",
                  cached,
                  {.process = {.env = {"ASAN_OPTIONS=quarantine_size_mb=0"}}}};
  gateway.get("/warm");
  const std::size_t before = gateway.process().rss();
  std::deque<HttpClient> stalled;
  for (int i = 0; i < clients; ++i) {
    HttpClient& client = stalled.emplace_back(gateway.port());
    // The kernel would take one page off the gateway's hands, but not many.
    client.send(repeat(serialize(Request{.target = fmt::format("/{}", i)}), 12));
    ASSERT_TRUE(client.readable(patience));
  }
  EXPECT_LT(gateway.process().rss(), before + 70 * MiB);
}

TEST(CacheBudgetAlone, AWriteThatLandsAfterItsTimeoutIsStillNoticed) {
  std::atomic<int> version = 1;
  Backend backend{[&](Call& call) {
    if (call.request.method == "GET") return call.reply({.body = std::to_string(version)});
    call.hold();
    ++version;
  }};
  const Gateway gateway{backend.upstream() + "proxy_read_timeout 200ms;", cached};
  EXPECT_EQ(gateway.post("/", "").status, 504);
  EXPECT_EQ(gateway.get("/").body, "1");
  backend.release();
  EXPECT_TRUE(eventually([&] { return gateway.get("/").body == "2"; }));
}

TEST(CacheBudgetAlone, AnInvalidationThatIsStillOwedOutlivesTheGateway) {
  RedisServer redis{{"--appendonly", "yes"}};
  const Backend backend;
  Gateway gateway{redis.block() + backend.upstream(), cached};
  gateway.get("/");
  redis.kill();
  EXPECT_EQ(gateway.post("/", "").status, 200);
  EXPECT_EQ(gateway.stop(), 0);
  redis.start();
  gateway.start();
  EXPECT_NE(gateway.get("/").header("X-Cache"), "HIT");
  EXPECT_TRUE(eventually([&] { return gateway.get("/").header("X-Cache") == "HIT"; }));
}

}  // namespace
}  // namespace sluice::test
