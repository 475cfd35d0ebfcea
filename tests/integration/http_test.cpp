// HTTP/1.1 as a well-behaved client sees it.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr auto hello = R"(location / { respond 200 "hello $uri"; })";

TEST(Http, AReplyCarriesTheUsualFields) {
  Gateway gateway{"", hello};
  const Response response = gateway.get("/a");
  EXPECT_EQ(response.status, 200);
  EXPECT_EQ(response.body, "hello /a");
  EXPECT_EQ(response.header("Content-Length"), "8");
  EXPECT_EQ(response.header("Content-Type"), "text/plain");
  EXPECT_EQ(response.header("Server"), "sluice");
  EXPECT_THAT(response.header("Date"), MatchesRegex("[A-Z][a-z]{2}, [0-9]{2} [A-Z][a-z]{2} [0-9]{4} [0-9:]{8} GMT"));
}

TEST(Http, TheDateAdvances) {
  Gateway gateway{"", hello};
  HttpClient client = gateway.connect();
  const std::string first = client.get("/").header("Date");
  EXPECT_TRUE(eventually([&] { return client.get("/").header("Date") != first; }));
}

TEST(Http, ConnectionsAreKeptAliveUntilTheClientSaysClose) {
  Gateway gateway{"", hello};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/a").body, "hello /a");
  EXPECT_EQ(client.get("/b").body, "hello /b");
  EXPECT_EQ(client.get("/c", {{"Connection", "X-Other, CLOSE"}}).header("Connection"), "close");
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Http, KeepaliveRequestsEndsAConnection) {
  Gateway gateway{"keepalive_requests 2;", hello};
  HttpClient client = gateway.connect();
  EXPECT_NE(client.get("/").header("Connection"), "close");
  EXPECT_EQ(client.get("/").header("Connection"), "close");
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Http, KeepaliveTimeoutClosesAnIdleConnectionInSilence) {
  Gateway gateway{"keepalive_timeout 200ms;", hello};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/").status, 200);
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Http, KeepaliveTimeoutZeroTurnsKeepAliveOff) {
  Gateway gateway{"keepalive_timeout 0;", hello};
  EXPECT_EQ(gateway.get("/").header("Connection"), "close");
}

TEST(Http, PipelinedRequestsAreAnsweredInOrder) {
  Backend backend;
  Gateway gateway{backend.upstream(), R"(location /local { respond 200 $uri; }
                                         location /proxy { proxy_pass http://backend; })"};
  std::vector<Request> requests;
  for (int i = 0; i < 100; ++i) {
    const std::string proxied = fmt::format("/proxy/{}", i);
    requests.push_back({.target = fmt::format("/local/{}", i)});
    requests.push_back({.method = "POST", .target = proxied, .body = proxied});
    requests.push_back({.target = proxied});
  }
  std::string bytes;
  for (const auto& request : requests) bytes += serialize(request);

  HttpClient client = gateway.connect();
  client.send(bytes);
  for (const auto& request : requests) ASSERT_EQ(client.read_response().body, request.target);
}

TEST(Http, NothingAfterAClosingRequestIsServed) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.send(serialize(Request{.headers = {{"Connection", "close"}}}) + serialize(Request{}));
  EXPECT_EQ(client.read_response().status, 200);
  EXPECT_TRUE(client.closed_by_peer());
  EXPECT_THAT(backend.requests(), SizeIs(1));
}

TEST(Http, AClientThatHalfClosesStillGetsItsReply) {
  Gateway gateway{"", hello};
  HttpClient client = gateway.connect();
  client.start({});
  client.shutdown_write();
  EXPECT_EQ(client.read_response().body, "hello /");
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Http, AnUnreadBodyIsNeverTakenForARequest) {
  Gateway gateway{"", hello};
  const std::string hidden = serialize(Request{.target = "/hidden"});
  for (const Request& request :
       {Request{"POST", "/first", {}, hidden},
        Request{"POST", "/first", {{"Transfer-Encoding", "chunked"}}, chunk(hidden) + chunk("")}}) {
    HttpClient client = gateway.connect();
    client.send(serialize(request) + serialize(Request{.target = "/second", .headers = {{"Connection", "close"}}}));
    const Response first = client.read_response();
    EXPECT_EQ(first.body, "hello /first");
    if (first.header("Connection") != "close") {
      EXPECT_EQ(client.read_response().body, "hello /second");
    }
    EXPECT_TRUE(client.closed_by_peer());
  }
}

TEST(Http, HeadGetsTheLengthAndNoBody) {
  Gateway gateway{"", R"(location / { respond 200 "hello"; } location /no { return 403; })"};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.request({.method = "HEAD"}).header("Content-Length"), "5");
  EXPECT_EQ(client.request({.method = "HEAD", .target = "/no"}).status, 403);
  EXPECT_EQ(client.get("/").body, "hello");
}

TEST(Http, NoBodyGoesWith204Or304) {
  Gateway gateway{"", R"(location /204 { respond 204 "text"; } location /304 { respond 304 "text"; }
                         location /200 { respond 200 "text"; })"};
  HttpClient client = gateway.connect();
  const Response empty = client.get("/204");
  EXPECT_EQ(empty.status, 204);
  EXPECT_EQ(empty.header("Content-Length"), absent);
  EXPECT_EQ(client.get("/304").status, 304);
  EXPECT_EQ(client.get("/200").body, "text");
}

TEST(Http, Version10NeedsNoHostAndCloses) {
  Gateway gateway{"", hello};
  HttpClient client = gateway.connect();
  client.send("GET /old HTTP/1.0\r\n\r\n");
  EXPECT_EQ(client.read_response().body, "hello /old");
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Http, AClosingReplyArrivesAtOnceButItsConnectionEndsWithTheRequest) {
  Gateway gateway{"lua_shared_dict marks 1m; limit_conn_zone $uri zone=one:1m;", R"(
      location /work { limit_conn one 1; content_by_lua_block {
          ngx.print(string.rep("a", ngx.var.arg_size))
          ngx.eof()
          while not ngx.shared.marks:get(ngx.var.arg_size) do ngx.sleep(0.001) end
      } }
      location /end { content_by_lua_block { ngx.shared.marks:set(ngx.var.arg_size, 1) } })"};
  for (const std::size_t size : {std::size_t{1}, 8 * MiB}) {
    HttpClient client = gateway.connect();
    client.send(serialize(Request{"GET", fmt::format("/work?size={}", size), {{"Connection", "close"}}}));
    EXPECT_EQ(client.read_response().body.size(), size);
    EXPECT_FALSE(client.readable(100ms));
    gateway.get(fmt::format("/end?size={}", size));
    EXPECT_TRUE(client.closed_by_peer());
  }
}

TEST(Http, AClientThatWaitsForTheCloseIsNeverRefusedForItsOwnLastRequest) {
  Gateway gateway{"access_log off; limit_conn_zone $uri zone=one:1m;",
                  "location / { limit_conn one 1; respond 200 a; }",
                  {.main = "worker_processes 2;"}};
  for (int i = 0; i < 1000; ++i) {
    HttpClient client = gateway.connect();
    client.send("GET / HTTP/1.0\r\n\r\n");
    ASSERT_EQ(client.read_response().status, 200) << i;
    ASSERT_TRUE(client.closed_by_peer());
  }
}

TEST(Http, Version10MayAskForKeepAlive) {
  Gateway gateway{"", hello};
  HttpClient client = gateway.connect();
  const Request request{.headers = {{"Connection", "Keep-Alive"}}, .version = "HTTP/1.0"};
  EXPECT_EQ(client.request(request).header("Connection"), "keep-alive");
  EXPECT_EQ(client.request(request).status, 200);
}

TEST(Http, Version10IsNeverSentChunks) {
  Backend backend{replies({200, {{"Transfer-Encoding", "chunked"}}, chunk("ab") + chunk("cd") + chunk("")})};
  Gateway gateway{backend.upstream(), proxy_all};
  const Response response = gateway.request({.headers = {{"Connection", "keep-alive"}}, .version = "HTTP/1.0"});
  EXPECT_EQ(response.header("Transfer-Encoding"), absent);
  EXPECT_EQ(response.body, "abcd");
}

TEST(Http, ExpectContinueIsAnsweredBeforeTheBodyIsSent) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Expect", "100-Continue"}, {"Content-Length", "4"}}});
  ASSERT_EQ(read_response_head(client).status, 100);
  client.send("body");
  EXPECT_EQ(client.read_response().body, "body");
  EXPECT_EQ(client.get("/next").body, "/next");
}

TEST(Http, ARefusedRequestIsNotToldToContinue) {
  Backend backend;
  Gateway gateway{backend.upstream(), R"(location /denied { deny all; proxy_pass http://backend; }
                                         location /small { client_max_body_size 3; proxy_pass http://backend; })"};
  for (const auto& [target, status] : {std::pair{"/denied", 403}, {"/small", 413}}) {
    HttpClient client = gateway.connect();
    client.start({"POST", target, {{"Expect", "100-continue"}, {"Content-Length", "4"}}});
    EXPECT_EQ(read_response_head(client).status, status);
  }
}

TEST(Http, Version10IsNotToldToContinue) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  const std::string bytes = serialize(Request{"POST", "/", {{"Expect", "100-continue"}}, "body", "HTTP/1.0"});
  client.send_split(bytes, bytes.size() - 4);
  EXPECT_EQ(read_response_head(client).status, 200);
}

TEST(Http, AnUnknownExpectationIs417) {
  Gateway gateway{"", hello};
  EXPECT_TRUE(is_error(gateway.post("/", "body", {{"Expect", "miracles"}}), 417));
}

TEST(Http, ServesAndProxiesOverIpv6) {
  if (!has_ipv6_loopback()) GTEST_SKIP() << "no IPv6 loopback";
  Backend backend{echo, {.host = "::1"}};
  Gateway gateway{"", fmt::format(R"(listen [::1]:@PORT@;
                                     location /who {{ allow ::1; deny all; respond 200 "$remote_addr $host"; }}
                                     location / {{ proxy_pass http://{}; }})",
                                  backend.address())};
  HttpClient client = gateway.connect({.to = "::1"});
  EXPECT_EQ(client.get("/who", {{"Host", "[::1]:80"}}).body, "::1 [::1]");
  EXPECT_EQ(client.get("/a").body, "/a");
  EXPECT_EQ(backend.last_request().header("Host"), backend.address());
  EXPECT_EQ(gateway.get("/who").status, 403);
}

TEST(Http, AHeadThatStallsIs408) {
  Gateway gateway{"client_header_timeout 300ms;", hello};
  HttpClient client = gateway.connect();
  client.send("GET / HTTP/1.1\r\nHost: a\r\n");
  EXPECT_EQ(client.read_response().status, 408);
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Http, TheHeaderTimeoutCoversTheWholeHead) {
  Gateway gateway{"client_header_timeout 300ms;", hello};
  HttpClient client = gateway.connect();
  client.send("GET / HTTP/1.1\r\nHost: a\r\nX-Slow: ");
  ASSERT_TRUE(eventually([&] { return client.readable() || !client.try_send("a"); }));
  EXPECT_EQ(client.read_response().status, 408);
}

TEST(Http, ASilentConnectionIsClosed) {
  Gateway gateway{"client_header_timeout 200ms;", hello};
  EXPECT_TRUE(gateway.connect().closed_by_peer());
}

TEST(Http, ABodyThatStallsIs408) {
  Backend backend;
  Gateway gateway{backend.upstream() + "client_body_timeout 200ms;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Content-Length", "10"}}, "half"});
  EXPECT_EQ(client.read_response().status, 408);
  EXPECT_TRUE(client.closed_by_peer());
  EXPECT_THAT(backend.requests(), IsEmpty());
}

TEST(Http, TheBodyTimeoutIsBetweenReads) {
  Backend backend;
  Gateway gateway{backend.upstream() + "client_body_timeout 1s;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Content-Length", "30"}}});
  for (int i = 0; i < 30; ++i) {
    pace(50ms);
    client.send("x");
  }
  EXPECT_EQ(client.read_response().body, repeat("x", 30));
}

TEST(Http, AClientThatStopsReadingIsDropped) {
  Backend backend{[](Call& call) {
    call.reply({.headers = {{"Transfer-Encoding", "chunked"}}});
    const std::string piece = chunk(std::string(MiB, 'x'));
    for (int i = 0; i < 1024; ++i) call.send(piece);
  }};
  Gateway gateway{backend.upstream() + "send_timeout 300ms;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  EXPECT_TRUE(eventually([&] { return backend.open_connections() == 0; }));
  EXPECT_THROW(client.read_response(), ConnectionClosed);
}

TEST(Http, TheBodyLimitIsExact) {
  Backend backend;
  Gateway gateway{backend.upstream() + "client_max_body_size 1k;", proxy_all};
  const auto chunked = [&](std::size_t size) {
    const std::string body = chunk(repeat("x", 1000)) + chunk(repeat("x", size - 1000)) + chunk("");
    return gateway.post("/", body, {{"Transfer-Encoding", "chunked"}});
  };
  EXPECT_EQ(gateway.post("/", repeat("x", 1024)).status, 200);
  EXPECT_TRUE(is_error(gateway.post("/", repeat("x", 1025)), 413));
  EXPECT_EQ(chunked(1024).status, 200);
  EXPECT_TRUE(is_error(chunked(1025), 413));
  EXPECT_THAT(backend.requests(), SizeIs(2));
}

TEST(Http, TheBodyLimitIsOneMegabyteUnlessALocationLiftsIt) {
  Backend backend{replies({})};
  Gateway gateway{backend.upstream(), R"(location / { proxy_pass http://backend; }
                                         location /any { client_max_body_size 0; proxy_pass http://backend; })"};
  EXPECT_EQ(gateway.post("/", std::string(MiB, 'x')).status, 200);
  EXPECT_EQ(gateway.request({"POST", "/", {{"Content-Length", std::to_string(MiB + 1)}}}).status, 413);
  EXPECT_EQ(gateway.post("/any", std::string(2 * MiB, 'x')).status, 200);
}

TEST(Http, AnEarlyRefusalSurvivesTheRestOfTheUpload) {
  Gateway gateway{"", "location /large { respond 200; } location /denied { client_max_body_size 0; deny all; }"};
  const std::string body(8 * MiB, 'x');
  // Like most clients, this one reads only once it has written everything, and gives up if a write fails.
  EXPECT_TRUE(is_error(gateway.post("/large", body), 413));
  EXPECT_TRUE(is_error(gateway.post("/denied", body), 403));
}

TEST(Http, HeadLimitsFollowLargeClientHeaderBuffers) {
  Gateway gateway{"large_client_header_buffers 4 2k;", hello};
  const auto fields = [](std::size_t count, std::size_t size) { return Headers(count, {"X-Pad", repeat("x", size)}); };
  EXPECT_EQ(gateway.get("/" + repeat("a", 1900)).status, 200);
  EXPECT_TRUE(is_error(gateway.get("/" + repeat("a", 2100)), 414));
  EXPECT_EQ(gateway.get("/", fields(3, 1900)).status, 200);
  EXPECT_TRUE(is_error(gateway.get("/", fields(1, 2100)), 400));
  EXPECT_TRUE(is_error(gateway.get("/", fields(6, 1900)), 400));
}

}  // namespace
}  // namespace sluice::test
