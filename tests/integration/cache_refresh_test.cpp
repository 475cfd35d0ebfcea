// No client waits for a refresh, or for the rest of a reply that is being stored.

#include <atomic>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

class CacheRefresh : public Test {
 protected:
  /// Asks until the entry has expired and a refresh has reached the origin.
  bool starts_refresh(const std::string& target, const Headers& headers = {}) {
    const std::size_t before = backend.requests().size();
    return eventually([&] {
      EXPECT_EQ(gateway.get(target, headers).status, 200);
      return backend.requests().size() > before;
    });
  }

  std::atomic<int> status = 200;
  std::atomic<bool> stalls = false;
  std::atomic<int> served = 0;
  RedisServer redis;
  Backend backend{[this](Call& call) {
    if (stalls) call.hold();
    if (!call.request.target.starts_with("/slow"))
      return call.reply({status, {{"Retry-After", "60"}}, std::to_string(++served)});
    call.reply({.headers = {{"Transfer-Encoding", "chunked"}}});
    call.send(chunk("first "));
    call.hold();
    if (call.request.target == "/slow-broken") return call.close();
    call.send(chunk("second") + chunk(""));
  }};
  Gateway gateway{redis.block() + backend.upstream() + "access_log off;", R"(
    location /        { cache key=$uri ttl=200ms stale=1h; proxy_pass http://backend; }
    location /slow    { cache key=$uri ttl=1h; proxy_pass http://backend; }
    location /guarded { auth_request /check; respond 200; }
    location = /check { internal; cache key=$http_authorization ttl=200ms stale=1h; proxy_pass http://backend; }
    location ~ ^/own/(.*) {
      set $word $arg_word;
      access_by_lua_block { ngx.ctx.word = ngx.var.arg_word }
      cache key=$request_uri ttl=200ms stale=1h authorized;
      content_by_lua_block {
        ngx.sleep(0.05)
        ngx.print(ngx.ctx.word, ngx.var.word, ngx.var[1], ngx.var.http_x_word, " ", ngx.location.capture("/count").body)
      }
    }
    location = /count { proxy_pass http://backend; })"};
};

TEST_F(CacheRefresh, TheConnectionThatCausedARefreshGoesOnBeingServed) {
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/").body, "1");
  stalls = true;
  ASSERT_TRUE(eventually([&] { return client.get("/").body == "1" && backend.requests().size() == 2; }));
  EXPECT_EQ(client.get("/").header("X-Cache"), "STALE");
  client.close();
  ASSERT_EQ(
      gateway.reload(redis.block() + backend.upstream(), "cache key=$uri ttl=1h;" + std::string{proxy_all}).status, 0);
  backend.release();
  EXPECT_TRUE(eventually([&] { return served == 2 && gateway.get("/").header("X-Cache") == "HIT"; }));
}

TEST_F(CacheRefresh, AStaleAnswerToAnAuthRequestDoesNotWaitForTheOrigin) {
  const Headers alice{{"Authorization", "Bearer alice"}};
  EXPECT_EQ(gateway.get("/guarded", alice).status, 200);
  stalls = true;
  ASSERT_TRUE(starts_refresh("/guarded", alice));
  EXPECT_EQ(gateway.get("/guarded", alice).status, 200);
  EXPECT_EQ(backend.last_request().header("Authorization"), "Bearer alice");
  EXPECT_EQ(served, 1);
}

TEST_F(CacheRefresh, AnOriginThatRefusesIsLeftAloneForAsLongAsItAsks) {
  for (const int refusal : {429, 503}) {
    const std::string target = fmt::format("/{}", refusal);
    status = 200;
    const std::string body = gateway.get(target).body;
    status = refusal;
    ASSERT_TRUE(starts_refresh(target));
    const std::size_t calls = backend.requests().size();
    EXPECT_TRUE(throughout(1500ms, [&] { return gateway.get(target).body == body; }));
    EXPECT_EQ(backend.requests().size(), calls);
  }
}

TEST_F(CacheRefresh, ARefreshSeesItsOwnRequestThoughTheConnectionHasMovedOn) {
  HttpClient client = gateway.connect();
  const std::string first = client.get("/own/b?word=a", {{"X-Word", "c"}}).body;
  EXPECT_EQ(first, "aabc 1");
  std::string latest;
  ASSERT_TRUE(eventually([&] {
    latest = client.get("/own/b?word=a", {{"X-Word", "c"}}).body;
    client.get("/guarded/z?word=z", {{"X-Word", "z"}});
    return latest != first;
  }));
  EXPECT_THAT(latest, StartsWith("aabc "));
}

TEST_F(CacheRefresh, AReplyThatPausesIsForwardedAndStillStored) {
  HttpClient client = gateway.connect();
  client.start({"GET", "/slow"});
  Response response = read_response_head(client);
  std::string body;
  read_body(client, response, [&](std::string_view piece) {
    body += piece;
    backend.release();
  });
  EXPECT_EQ(body, "first second");
  const Response again = gateway.get("/slow");
  EXPECT_EQ(again.header("X-Cache"), "HIT");
  EXPECT_EQ(again.body, body);
}

TEST_F(CacheRefresh, AForwardedReplyThatBreaksOffIsNeitherEndedNorStored) {
  HttpClient client = gateway.connect();
  client.start({"GET", "/slow-broken"});
  Response response = read_response_head(client);
  backend.release();
  EXPECT_THROW(read_body(client, response), ConnectionClosed);
  HttpClient next = gateway.connect();
  next.start({"GET", "/slow-broken"});
  EXPECT_TRUE(backend.receives(2));
}

TEST(CacheFill, AHeaderScriptsPrivateCountsForADefaultPageAndBehindAnInvalidation) {
  const RedisServer redis;
  const Gateway gateway{redis.block(), R"(
    header_filter_by_lua_block { ngx.header["Cache-Control"] = "private" }
    location /missing { cache key=$uri ttl=1h negative_ttl=1h; respond 404; }
    location /page    { cache key=$uri ttl=1h; respond 200 $arg_who; }
    location /write   { cache_invalidate /other; content_by_lua_block { ngx.exec("/page?who=x") } })"};
  for (const char* target : {"/missing", "/missing", "/write", "/write"})
    EXPECT_EQ(gateway.get(target).header("X-Cache"), "MISS") << target;
}

}  // namespace
}  // namespace sluice::test
