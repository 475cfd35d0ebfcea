// What a worker remembers, or keeps for Redis, each filled well past its limit in docs/bounds.md.

#include "support/bounds.hpp"
#include "support/links.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

const std::string quiet = " access_log off; keepalive_requests 1000000; client_max_body_size 0; ";

// Asks for `request(0)` to `request(count - 1)`, nearly in order, and expects `status` of each.
void ask_all(const Gateway& gateway, int count, int status, const std::function<Request(int)>& request) {
  std::atomic<int> next = 0;
  in_parallel(4, [&](int) {
    HttpClient client = gateway.connect();
    for (int i = next++; i < count; i = next++) ASSERT_EQ(client.request(request(i)).status, status) << i;
  });
}

// The codes are "link0" and so on.
void create_links(const Gateway& gateway, int count, const std::string& path = "") {
  for (int first = 0; first < count; first += 1000) {
    std::vector<std::string> links;
    for (int i = first; i < std::min(first + 1000, count); ++i)
      links.push_back(fmt::format(R"({{"url":"http://a.test/{}","custom_code":"link{}"}})", path, i));
    ASSERT_EQ(create(gateway, fmt::format(R"({{"urls":[{}]}})", fmt::join(links, ","))).status, 200);
  }
}

Request click(int link, Headers headers = {{"User-Agent", "curl/8"}}) {
  return {"GET", fmt::format("/link{}", link), std::move(headers)};
}

TEST(MemoryBounds, TheOldestRefusalsAreForgotten) {
  const RedisServer redis;
  Gateway gateway{redis.block() + quiet + numbered("rate_limit_zone z@ key=$arg_k rate=1/1d;", 16),
                  "rate_limit" + numbered(" z@", 16) + "; location / { respond 200; }"};
  cap_memory(gateway);
  const auto request = [](int key) { return Request{"GET", fmt::format("/?k={:0120}", key)}; };
  const std::size_t memory = gateway.process().rss();
  for (const int status : {200, 429}) ask_all(gateway, 5000, status, request);
  EXPECT_LT(gateway.process().peak_rss(), memory + 17 * MiB);
  ASSERT_EQ(gateway.request(request(4999)).status, 429);
  redis.command({"FLUSHALL"});
  EXPECT_EQ(gateway.request(request(4999)).status, 429);
  EXPECT_EQ(gateway.request(request(0)).status, 200);
}

TEST(MemoryBounds, TheOldestTokensAreForgotten) {
  const std::string secret(32, 's');
  Gateway gateway{quiet,
                  "location / { auth_jwt shop; auth_jwt_key_file keys; respond 200 $jwt_claim_sub; }",
                  {.files = {{"keys", fmt::format(R"({{"kty":"oct","k":"{}"}})", base64url(secret))}}}};
  cap_memory(gateway);
  const auto request = [&secret](int user) {
    const std::string claims = fmt::format(R"({{"sub":"{}","exp":4070908800,"more":"{:5000}"}})", user, "");
    return Request{"GET", "/", {{"Authorization", "Bearer " + hmac_token(R"({"alg":"HS256"})", claims, secret)}}};
  };
  const std::size_t memory = gateway.process().rss();
  ask_all(gateway, 3000, 200, request);
  EXPECT_LT(gateway.process().peak_rss(), memory + 14 * MiB);
  EXPECT_EQ(gateway.request(request(0)).body, "0");
}

TEST(MemoryBounds, TheOldestLinksAreForgotten) {
  RedisServer redis;
  constexpr int links = 9000;
  create_links(Gateway{redis.block() + quiet, link_routes}, links, std::string(8000, 'a'));
  Gateway gateway{redis.block() + quiet, link_routes};
  cap_memory(gateway);
  const std::size_t memory = gateway.process().rss();
  ask_all(gateway, links, 302, [](int link) { return Request{"HEAD", click(link).target}; });
  EXPECT_LT(gateway.process().peak_rss(), memory + 48 * MiB);
  ASSERT_EQ(gateway.request({"HEAD", click(links - 1).target}).status, 302);
  redis.kill();
  EXPECT_EQ(gateway.request({"HEAD", click(links - 1).target}).status, 302);
  EXPECT_EQ(gateway.request({"HEAD", click(100).target}).status, 503);
}

TEST(MemoryBounds, ClicksThatWaitLoseTheirDetailsAndThenAreLost) {
  const RedisServer redis;
  Gateway gateway{redis.block() + quiet, link_routes};
  cap_memory(gateway);
  constexpr int links = 55'000;
  constexpr int described_links = 60;
  create_links(gateway, links);
  redis.command({"CONFIG", "SET", "maxmemory", "1"});
  const std::size_t memory = gateway.process().rss();
  ask_all(gateway, described_links * 500, 302, [](int i) {
    return click(i / 500, {{"User-Agent", fmt::format("curl/{:0300}", 8)}, {"Referer", fmt::format("{:0100}", i)}});
  });
  EXPECT_EQ(gateway.metric("sluice_shortlink_lost_clicks_total"), 0);
  ask_all(gateway, links - described_links, 302, [](int i) { return click(described_links + i); });
  const double lost = gateway.metric("sluice_shortlink_lost_clicks_total");
  EXPECT_THAT(lost, AllOf(Gt(1000), Lt(5000)));
  // The clicks and the links take 32 MiB each. Up to 16 MiB of details are also being sent, in a buffer that doubles.
  EXPECT_LT(gateway.process().peak_rss(), memory + 104 * MiB);

  redis.command({"CONFIG", "SET", "maxmemory", "0"});
  EXPECT_TRUE(counts(gateway, "link0", 500));
  EXPECT_THAT(statistic(gateway, "link0", "recent_logs/0/ua"), StartsWith("curl/"));
  EXPECT_TRUE(counts(gateway, "link59", 500));
  EXPECT_EQ(statistic(gateway, "link59", "recent_logs"), "[]");
  EXPECT_TRUE(counts(gateway, "link20000", 1));
  EXPECT_EQ(statistic(gateway, "link54999", "clicks"), "0");
}

TEST(MemoryBounds, TooManyInvalidationsThatWaitBecomeOnePurge) {
  RedisServer redis;
  Gateway gateway{redis.block("timeout 300ms;") + quiet,
                  "location / { cache key=$uri ttl=1d; respond 200; }" + observed};
  cap_memory(gateway);
  ASSERT_TRUE(eventually([&] { return gateway.get("/other").header("X-Cache") == "HIT"; }));
  redis.freeze();
  const std::size_t memory = gateway.process().rss();
  ask_all(gateway, 10'000, 200, [](int i) { return Request{"POST", fmt::format("/{:08000}", i)}; });
  EXPECT_THAT(gateway.metric("sluice_cache_invalidations_pending"), AllOf(Gt(2000), Lt(2100)));
  EXPECT_LT(gateway.process().peak_rss(), memory + 40 * MiB);
  redis.thaw();
  ASSERT_TRUE(eventually([&] { return gateway.metric("sluice_cache_invalidations_pending") == 0; }));
  EXPECT_EQ(gateway.get("/other").header("X-Cache"), "MISS");
}

}  // namespace
}  // namespace sluice::test
