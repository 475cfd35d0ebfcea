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
  std::atomic<bool> stalls_in_body = false;
  std::atomic<int> served = 0;
  RedisServer redis;
  Backend backend{[this](Call& call) {
    if (stalls) call.hold();
    if (stalls_in_body) {
      call.send("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nx");
      return call.stall();
    }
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
    location /intercepted {
      cache key=$uri ttl=200ms stale=1h; proxy_pass http://backend; proxy_intercept_errors on; error_page 503 /count;
    }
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

TEST_F(CacheRefresh, AnInterceptedRefusalIsObeyedToo) {
  const std::string body = gateway.get("/intercepted").body;
  status = 503;
  ASSERT_TRUE(starts_refresh("/intercepted"));
  EXPECT_TRUE(throughout(1500ms, [&] { return gateway.get("/intercepted").body == body; }));
  EXPECT_EQ(std::ranges::count(backend.requests(), "/intercepted", &Request::target), 2);
}

TEST_F(CacheRefresh, ARefreshThatStallsInItsBodyLeavesTheStaleEntry) {
  const std::string body = gateway.get("/").body;
  stalls_in_body = true;
  ASSERT_TRUE(starts_refresh("/"));
  ASSERT_TRUE(starts_refresh("/"));
  EXPECT_EQ(gateway.get("/").body, body);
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

TEST(CacheFill, A304DoesNotChangeHowTheStoredBodyIsRead) {
  const RedisServer redis;
  const Backend backend{[](Call& call) {
    if (call.request.header("If-None-Match") == absent)
      return call.reply({200, {{"Content-Type", "text/css"}, {"ETag", "\"1\""}}, "a{}"});
    call.reply({304, {{"Content-Type", "text/html"}, {"Content-Encoding", "gzip"}, {"X-Renewed", "yes"}}});
  }};
  const Gateway gateway{redis.block() + backend.upstream(),
                        "cache key=$uri ttl=200ms stale=1h;" + std::string{proxy_all}};
  Response reply;
  ASSERT_TRUE(eventually([&] { return (reply = gateway.get("/")).header("X-Renewed") == "yes"; }));
  EXPECT_EQ(reply.header("Content-Type"), "text/css");
  EXPECT_EQ(reply.header("Content-Encoding"), absent);
}

TEST(CacheFill, AScriptsReplyEndsAtEofAndIsNotStoredIfTheScriptFails) {
  const RedisServer redis;
  Backend backend{held};
  const Gateway gateway{redis.block() + backend.upstream(), R"(
    location /eof   { cache key=$uri ttl=1h; content_by_lua_block { ngx.print("done") ngx.eof() ngx.location.capture("/work") } }
    location /work  { proxy_pass http://backend; }
    location /fails { cache key=$uri ttl=1h; content_by_lua_block { ngx.print("part") ngx.exit(500) } })"};
  EXPECT_EQ(gateway.get("/eof").body, "done");
  backend.release();
  EXPECT_TRUE(eventually([&] { return gateway.get("/eof").header("X-Cache") == "HIT"; }));
  for (int i = 0; i < 2; ++i) EXPECT_EQ(gateway.get("/fails").header("X-Cache"), "MISS");
}

TEST(CacheFill, AnnouncedTrailersArriveAndAnErrorPageHasNoAgeButItsOwn) {
  const RedisServer redis;
  const Backend backend{
      sends("HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\nX-Sum: 7\r\n\r\n")};
  const Gateway gateway{redis.block() + backend.upstream(), R"(
    location /sum     { cache key=$uri ttl=1h; proxy_pass http://backend; proxy_pass_trailers on; }
    location /missing { cache key=$uri ttl=1h negative_ttl=1h; error_page 404 /page; respond 404; }
    location /page    { respond 200 sorry; })"};
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(gateway.get("/sum").trailers, (Headers{{"X-Sum", "7"}}));
    EXPECT_EQ(gateway.get("/missing").header("Age"), absent);
  }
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
