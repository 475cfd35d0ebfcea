// The cache as an HTTP cache, on one gateway.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

class Cache : public Test {
 protected:
  // Its status, and its body.
  std::string ask(const std::string& target, Headers headers = {}) const {
    const Response response = gateway.get(target, std::move(headers));
    return response.header("X-Cache") + ' ' + response.body;
  }
  // The origin's body counts its requests.
  void answer_with(Headers headers, int status = 200) {
    const std::scoped_lock lock{mutex_};
    reply_ = {status, std::move(headers)};
  }
  void serve(Call& call) {
    if (call.request.target.ends_with("held")) call.hold();
    if (script) return script(call);
    const std::scoped_lock lock{mutex_};
    reply_.body = std::to_string(++served_);
    call.reply(reply_);
  }

  std::mutex mutex_;
  Response reply_;
  int served_ = 0;
  Script script;
  RedisServer redis;
  Backend backend{[this](Call& call) { serve(call); }};
  Gateway gateway{redis.block("timeout 2s;") + backend.upstream() + "access_log off; cache_local_size 4m;",
                  R"(cache key=$uri ttl=1h;
                  location /         { proxy_pass http://backend; }
                  location /negative { cache key=$uri ttl=1h negative_ttl=1h; proxy_pass http://backend; }
                  location /short    { cache key=$uri ttl=200ms; proxy_pass http://backend; }
                  location /stale    { cache key=$uri ttl=200ms stale=1h; proxy_pass http://backend; }
                  location /far      { cache key=$uri ttl=1h local_ttl=0; proxy_pass http://backend; }
                  location /own      { cache key=$uri:$http_authorization ttl=1h authorized; proxy_pass http://backend; }
                  location /hidden   { proxy_hide_header Cache-Control; proxy_hide_header Vary; proxy_pass http://backend; }
                  location /detour   { cache off; cache_invalidate /a; try_files /none @app; }
                  location @app      { cache off; proxy_pass http://backend; }
                  location /edit     { cache off; cache_invalidate /a /b; proxy_pass http://backend; })" +
                      observed,
                  {.main = "worker_processes 1;"}};
};

TEST_F(Cache, ServesHitsWithAgeAndValidators) {
  answer_with({{"Content-Type", "text/x-own"}, {"Age", "100"}, {"Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"}});
  EXPECT_EQ(gateway.request({"HEAD", "/a"}).header("Content-Length"), "1");
  const Response hit = gateway.get("/a");
  EXPECT_EQ(hit.header("X-Cache") + hit.body + hit.header("Content-Type"), "HIT1text/x-own");
  EXPECT_THAT(std::stoi(hit.header("Age")), AllOf(Ge(100), Lt(160)));
  EXPECT_EQ(gateway.get("/a", {{"If-None-Match", "W/" + hit.header("ETag")}}).status, 304);
  EXPECT_EQ(gateway.get("/a", {{"If-None-Match", R"("other")"}}).status, 200);
  EXPECT_EQ(gateway.get("/a", {{"If-Modified-Since", "Thu, 02 Jan 2020 00:00:00 GMT"}}).status, 304);
  EXPECT_EQ(gateway.get("/a", {{"Range", "bytes=0-0"}}).header("Content-Range"), "bytes 0-0/1");
  EXPECT_EQ(ask("/b", {{"Range", "bytes=0-0"}}), "BYPASS 2");
  EXPECT_EQ(gateway.metric(R"(sluice_cache_requests_total{status="hit"})"), 5);
  EXPECT_EQ(gateway.get("/metrics").header("X-Cache"), "MISS");
}

TEST_F(Cache, StoresNothingPrivate) {
  int place = 0;
  for (const auto& field : Headers{{"Cache-Control", "Private"},
                                   {"Cache-Control", "public, no-store"},
                                   {"Cache-Control", "no-cache"},
                                   {"Cache-Control", "max-age=0"},
                                   {"Expires", "0"},
                                   {"Set-Cookie", "id=1"},
                                   {"Vary", "*"}}) {
    answer_with({field});
    const std::string target = fmt::format("/{}", ++place);
    EXPECT_NE(gateway.get(target).body, gateway.get(target).body) << field.second;
  }
}

TEST_F(Cache, HandsNoWaiterAPrivateReply) {
  answer_with({{"Set-Cookie", "id=1"}});
  std::vector<HttpClient> clients;
  for (int i = 0; i < 8; ++i) clients.emplace_back(gateway.port()).start({"GET", "/held"});
  ASSERT_TRUE(backend.receives(1));
  EXPECT_TRUE(throughout(200ms, [&] { return backend.requests().size() == 1; }));
  backend.release();
  std::vector<std::string> bodies(8);
  for (int i = 0; i < 8; ++i) bodies[i] = clients[i].read_response().body;
  EXPECT_THAT(bodies, UnorderedElementsAre("1", "2", "3", "4", "5", "6", "7", "8"));
}

TEST_F(Cache, SharesAuthorisedRepliesOnlyWhenAllowed) {
  const Headers ann{{"Authorization", "Bearer ann"}}, bob{{"Authorization", "Bearer bob"}};
  EXPECT_THAT((std::vector{ask("/a", ann), ask("/a", ann), ask("/a"), ask("/a", bob), ask("/a")}),
              ElementsAre("MISS 1", "MISS 2", "MISS 3", "MISS 4", "HIT 3"));
  EXPECT_THAT((std::vector{ask("/own", ann), ask("/own", bob), ask("/own", ann)}),
              ElementsAre("MISS 5", "MISS 6", "HIT 5"));
  answer_with({{"Cache-Control", "public"}});
  EXPECT_THAT((std::vector{ask("/b", ann), ask("/b", bob)}), ElementsAre("MISS 7", "HIT 7"));
}

TEST_F(Cache, KeepsVariantsApartAndDropsThemTogether) {
  answer_with({{"Vary", "Accept-Language"}});
  const Headers de{{"accept-language", "de"}}, sv{{"Accept-Language", "sv"}};
  EXPECT_THAT((std::vector{ask("/a", de), ask("/a", sv), ask("/a"), ask("/a", de), ask("/a", sv)}),
              ElementsAre("MISS 1", "MISS 2", "MISS 3", "HIT 1", "HIT 2"));
  gateway.post("/a", "");
  EXPECT_THAT((std::vector{ask("/a", de), ask("/a", sv)}), ElementsAre("MISS 5", "MISS 6"));
}

TEST_F(Cache, RemembersNotFoundOnlyIfAskedAndErrorsNever) {
  answer_with({}, 404);
  EXPECT_THAT((std::vector{ask("/a"), ask("/a"), ask("/negative"), ask("/negative")}),
              ElementsAre("MISS 1", "MISS 2", "MISS 3", "HIT 3"));
  answer_with({}, 500);
  EXPECT_THAT((std::vector{ask("/negative/b"), ask("/negative/b")}), ElementsAre("MISS 4", "MISS 5"));
}

TEST_F(Cache, SpreadsExpiries) {
  std::vector<long long> lives;
  for (int i = 0; i < 30; ++i) ask(fmt::format("/{}", i));
  for (const std::string& key : redis.keys()) {
    if (key.starts_with("sluice:cache:2:{pages-0}:e:")) lives.push_back(redis.command({"TTL", key}).number());
  }
  EXPECT_THAT(lives, AllOf(SizeIs(30), Each(AllOf(Gt(3200), Le(3600))), Contains(Lt(3400)), Contains(Gt(3450))));
}

TEST_F(Cache, RenewsByTheOriginsValidator) {
  script = [](Call& call) {
    const bool has_it = call.request.header("If-None-Match") == R"("v1")";
    call.reply({has_it ? 304 : 200, {{"ETag", R"("v1")"}}, has_it ? "" : "page"});
  };
  EXPECT_TRUE(eventually([&] {
    EXPECT_EQ(gateway.get("/short").body, "page");
    return backend.last_request().header("If-None-Match") != absent;
  }));
}

TEST_F(Cache, AnswersStaleWhileRefreshingAndWhileTheOriginFails) {
  EXPECT_EQ(ask("/stale"), "MISS 1");
  EXPECT_TRUE(eventually([&] { return ask("/stale") == "STALE 1"; }));
  EXPECT_TRUE(eventually([&] { return ask("/stale") != "STALE 1"; }));
  backend.stop();
  EXPECT_TRUE(eventually([&] { return ask("/stale").starts_with("STALE"); }));
  EXPECT_TRUE(throughout(500ms, [&] { return gateway.get("/stale").status == 200; }));
}

TEST_F(Cache, PassesLargeBodiesAndNeverKeepsABrokenOne) {
  const std::string large = noise(3 * MiB);
  script = [&](Call& call) {
    call.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    call.send(call.request.target == "/large" ? chunk(large) + chunk("") : chunk("half"));
    if (call.request.target != "/large") call.close();
  };
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(gateway.get("/large").body == large);
    EXPECT_TRUE(is_error(gateway.get("/broken"), 502));
  }
  EXPECT_THAT(backend.requests(), SizeIs(4));
  backend.stop();
}

TEST_F(Cache, ACorruptEntryIsAMiss) {
  const std::string key = "sluice:cache:2:{pages-0}:e:/far";
  EXPECT_EQ(ask("/far"), "MISS 1");
  for (const RedisReply& field : redis.command({"HKEYS", key}).items) {
    if (field.text.starts_with("e:"))
      redis.command({"HSET", key, field.text, "not an entry, though longer than a checksum"});
  }
  EXPECT_EQ(ask("/far"), "MISS 2");
  redis.command({"SET", key, "another type"});
  EXPECT_THAT((std::vector{ask("/far"), ask("/far")}), ElementsAre("MISS 3", "HIT 3"));
}

TEST_F(Cache, OnlyWritesThatMayHaveHappenedInvalidate) {
  EXPECT_THAT((std::vector{ask("/a"), ask("/b"), ask("/c")}), Each(StartsWith("MISS")));
  answer_with({}, 403);
  gateway.post("/edit", "");
  EXPECT_EQ(ask("/a"), "HIT 1");
  answer_with({});
  gateway.post("/edit", "");
  EXPECT_THAT((std::vector{ask("/a"), ask("/b"), ask("/c")}), ElementsAre("MISS 6", "MISS 7", "HIT 3"));
}

TEST_F(Cache, WithoutRedisTheOriginAnswersAndInvalidationsWait) {
  EXPECT_EQ(ask("/a"), "MISS 1");
  redis.command({"SAVE"});
  redis.kill();
  EXPECT_EQ(ask("/b"), "BYPASS 2");
  EXPECT_EQ(gateway.post("/a", "").status, 200);
  EXPECT_GE(gateway.metric("sluice_cache_invalidations_pending"), 1);
  redis.start();
  EXPECT_TRUE(eventually([&] {
    const std::string answer = ask("/a");
    EXPECT_THAT(answer, Not(EndsWith(" 1")));
    return answer.starts_with("HIT");
  }));
  EXPECT_TRUE(eventually([&] { return gateway.metric("sluice_cache_invalidations_pending") == 0; }));
}

TEST_F(Cache, TheNearCacheKeepsItsSizeUnderTenTimesAsMuch) {
  script = replies({.body = noise(20 * KiB)});
  gateway.get("/first");
  const std::size_t before = gateway.process().rss();
  // There are few connections, so that their memory is not mistaken for the cache's.
  for (int first = 0; first < 2048; first += 512) {
    HttpClient client = gateway.connect();
    for (int i = first; i < first + 512; ++i) ASSERT_EQ(client.get(fmt::format("/{}", i)).status, 200);
  }
  EXPECT_LT(gateway.process().rss(), before + 6 * MiB);
  EXPECT_EQ(gateway.get("/0").header("X-Cache"), "HIT");
}

TEST_F(Cache, ObeysFieldsThatAreHiddenFromTheClient) {
  answer_with({{"Cache-Control", "private"}});
  EXPECT_EQ(ask("/hidden/own"), "MISS 1");
  EXPECT_EQ(ask("/hidden/own"), "MISS 2");
  answer_with({{"Vary", "X-User"}});
  EXPECT_EQ(ask("/hidden/each", {{"X-User", "ann"}}), "MISS 3");
  EXPECT_EQ(ask("/hidden/each", {{"X-User", "bob"}}), "MISS 4");
  EXPECT_EQ(ask("/hidden/each", {{"X-User", "ann"}}), "HIT 3");
}

TEST_F(Cache, AWriteInvalidatesWhereverItIsRedirected) {
  EXPECT_EQ(ask("/a"), "MISS 1");
  EXPECT_EQ(gateway.post("/detour", "").body, "2");
  EXPECT_EQ(ask("/a"), "MISS 3");
}

}  // namespace
}  // namespace sluice::test
