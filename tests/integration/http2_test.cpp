// HTTP/2 for real clients, and what it adds to the life of a request.

#include <atomic>

#include "support/browser.hpp"
#include "support/http2_client.hpp"

namespace sluice::test {
namespace {

class Http2Clients : public Test {
 protected:
  std::string url(const std::string& path) const { return fmt::format("https://localhost:{}{}", tls_port, path); }

  Authority authority;
  int tls_port = free_port();
  Backend backend;
  Gateway gateway{
      backend.upstream() + "client_max_body_size 0; gzip on; gzip_types *;",
      fmt::format("listen 127.0.0.1:{} ssl; {} http2 on;", tls_port, authority.issue("localhost").directives()) + R"(
    location /         { proxy_pass http://backend; }
    location /protocol { respond 200 "$server_protocol $http2"; }
    location /lua      { content_by_lua_block { ngx.print(ngx.req.http_version()) } }
    location /page     { default_type text/html; respond 200 "<p>loaded</p>"; })"};
};

TEST_F(Http2Clients, CurlGetsTheVersionThatItAsksFor) {
  const std::string plain = fmt::format("http://127.0.0.1:{}/protocol", gateway.port());
  EXPECT_EQ(run({"curl", "-s", "--cacert", authority.file(), url("/protocol"), url("/lua")}).out, "HTTP/2.0 h22");
  EXPECT_EQ(run({"curl", "-s", "--cacert", authority.file(), "--http1.1", url("/protocol")}).out, "HTTP/1.1 ");
  EXPECT_EQ(run({"curl", "-s", "--http2-prior-knowledge", plain}).out, "HTTP/2.0 h2c");
  EXPECT_EQ(run({"curl", "-s", plain}).out, "HTTP/1.1 ");
  const std::string body = noise(20 * MiB);
  EXPECT_TRUE(
      run({"curl", "-s", "--cacert", authority.file(), "--compressed", "-T", "-", url("/echo")}, {.input = body}).out ==
      body);
}

TEST_F(Http2Clients, ChromiumSharesOneConnectionAmongManyRequests) {
  Browser browser{url("/page")};
  ASSERT_TRUE(browser.shows("loaded"));
  EXPECT_EQ(browser.evaluate("return performance.getEntriesByType('navigation')[0].nextHopProtocol"), "h2");
  EXPECT_EQ(browser.evaluate(R"(
    const echoes = async body => await (await fetch("/echo", {method: "POST", body})).text() === body;
    const bodies = Array.from({length: 200}, (_, i) => `${i},`.repeat(1 + i * 100));
    return Promise.all(bodies.map(echoes)).then(results => results.filter(Boolean).length))"),
            "200");
}

TEST_F(Http2Clients, PythonsH2GetsEveryStreamsOwnReply) {
  const Outcome outcome =
      run({"/usr/bin/python3", source_path("tests/integration/python/h2_client.py"), std::to_string(gateway.port())});
  EXPECT_EQ(outcome.out, "50 of 50 replies are right\n") << outcome.err;
}

TEST(Http2, OnlyServersThatAskForItSpeakIt) {
  Authority authority;
  const Gateway gateway{WholeFile{"http { " + authority.issue("localhost").directives() + R"(
    server { listen 127.0.0.1:@PORT@ ssl; server_name on.test; http2 on; return 200 on; }
    server { listen 127.0.0.1:@PORT@; server_name off.test; return 200 off; } })"}};
  HttpClient plain = gateway.connect();
  plain.start_tls("off.test", nullptr, true);
  EXPECT_EQ(plain.get("/", {{"Host", "off.test"}}).body, "off");
  HttpClient client = gateway.connect();
  client.start_tls("on.test", nullptr, true);
  client.use_http2();
  EXPECT_EQ(client.get("/", {{"Host", "on.test"}}).body, "on");
  EXPECT_TRUE(is_error(client.get("/", {{"Host", "off.test"}}), 421));
}

TEST(Http2, AReloadThatChangesTheClientAuthoritiesSendsGoaway) {
  Authority authority;
  const Authority other;
  const Certificate own = authority.issue("ann");
  const WholeFile file{"http { server { listen 127.0.0.1:@PORT@ ssl http2;" +
                       authority.issue("localhost").directives() +
                       "ssl_verify_client on; ssl_client_certificate @PREFIX@/clients.pem; return 200; } }"};
  const Gateway gateway{file, {.files = {{"clients.pem", read_file(authority.file())}}}};
  Connection connection{gateway.port()};
  connection.start_tls("localhost", &own, true);
  Http2Endpoint endpoint;
  endpoint.open(connection);
  ASSERT_EQ(gateway.reload(file).status, 0);
  EXPECT_EQ(endpoint.finish(connection, endpoint.start(connection, {})).header("Connection"), absent);
  write_file(gateway.path("clients.pem"), read_file(authority.file()) + read_file(other.file()));
  ASSERT_EQ(gateway.reload(file).status, 0);
  EXPECT_TRUE(eventually([&] { return endpoint.read_frame(connection).type == Frame::goaway; }));
}

TEST(Http2, TheCacheTreatsBothVersionsAlike) {
  const RedisServer redis;
  const Gateway gateway{redis.block() + "http2 on;", "location / { cache key=$uri ttl=1h; respond 200 page; }"};
  const Headers navigation{{"Sec-Fetch-User", "?1"}, {"Accept-Signature", "a"}};
  gateway.get("/", navigation);
  HttpClient client = gateway.connect();
  client.use_http2();
  EXPECT_EQ(client.get("/", navigation).header("X-Cache"), "HIT");
}

TEST(Http2, AnIdleConnectionTakesLittleMemoryAndKeepsItsHeaderTables) {
  Gateway gateway{"http2 on; access_log off;", "location / { respond 200 $http_x_own; }"};
  const std::size_t before = gateway.process().rss();
  std::vector<HttpClient> clients;
  clients.reserve(500);
  for (int i = 0; i < 500; ++i) clients.emplace_back(gateway.port()).use_http2();
  for (int round = 0; round < 2; ++round) {
    for (int i = 0; i < 500; ++i)
      ASSERT_EQ(clients[i].get("/", {{"X-Own", std::to_string(i)}}).body, std::to_string(i));
    EXPECT_TRUE(eventually([&] { return gateway.process().rss() <= before + clients.size() * 12 * KiB; }));
  }
}

TEST(Http2, EarlyHintsAndTrailersPass) {
  const Backend backend{
      sends("HTTP/1.1 103 Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: "
            "chunked\r\n\r\n1\r\nx\r\n0\r\nX-Sum: 7\r\n\r\n")};
  const Gateway gateway{backend.upstream() + "http2 on; early_hints $http2; proxy_pass_trailers on;", proxy_all};
  Http2Client client{gateway.port()};
  client.write({client.head(1)});
  EXPECT_EQ(client.read_until(Frame::headers).fields, (Headers{{":status", "103"}, {"link", "</a.css>"}}));
  const Response response = client.response(1);
  EXPECT_EQ(response.body, "x");
  EXPECT_EQ(response.trailers, (Headers{{"x-sum", "7"}}));
}

TEST(Http2, AReplyThatBreaksOffIsResetAndNeverEnded) {
  const Backend backend{sends_and_closes("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")};
  const Gateway gateway{backend.upstream() + "http2 on;", proxy_all};
  Http2Client client{gateway.port()};
  client.write({client.head(1)});
  EXPECT_EQ(client.read_until(Frame::data).flags, 0);
  EXPECT_EQ(client.error(), "RST_STREAM INTERNAL_ERROR");
}

TEST(Http2, ABodyIsNeverReadAsASecondRequestAndACutOneIsNeverEnded) {
  const Backend backend;
  const Gateway gateway{backend.upstream() + "http2 on; proxy_request_buffering off;", proxy_all};
  const std::string hidden = "0\r\n\r\nGET /second HTTP/1.1\r\nHost: a\r\n\r\n";
  Http2Client client{gateway.port()};
  client.write({client.head(1, client.fields(), Frame::end_headers),
                {Frame::data, 0, 1, hidden},
                client.open_head(3),
                {Frame::data, 0, 3, "cut"}});
  ASSERT_TRUE(eventually([&] { return backend.open_connections() == 2; }));
  client.write({{Frame::reset, 0, 3, big_endian(8)}, client.head(1, {{"x-forged", "1"}})});
  EXPECT_EQ(client.response(1).body, hidden);
  EXPECT_TRUE(eventually([&] { return backend.open_connections() == 1; }));
  ASSERT_THAT(backend.requests(), SizeIs(1));
  EXPECT_EQ(backend.last_request().header("X-Forged"), absent);
}

TEST(Http2, AnUploadGoesOnlyAsFastAsTheBackendReads) {
  Backend backend{[](Call& call) {
                    call.hold();
                    read_body(call.connection, call.request, [](std::string_view) {});
                    call.reply({.body = "read"});
                  },
                  {.reads_body = false}};
  Gateway gateway{backend.upstream() + "http2 on; proxy_request_buffering off; client_max_body_size 0;", proxy_all};
  const std::size_t before = gateway.process().peak_rss();
  HttpClient client = gateway.connect();
  client.use_http2();
  std::atomic<bool> is_sent = false;
  in_parallel(2, [&](int role) {
    if (role == 0) {
      client.start({"POST", "/", {}, std::string(64 * MiB, 'x')});
      is_sent = true;
      return;
    }
    EXPECT_TRUE(backend.receives(1) && throughout(500ms, [&] { return !is_sent; }));
    EXPECT_LT(gateway.process().peak_rss() - before, 24 * MiB);
    backend.release();
  });
  EXPECT_EQ(client.read_response().body, "read");
}

TEST(Http2, AReloadKeepsTheConnectionAndADrainFinishesItsStreams) {
  Backend backend{held};
  const auto routes = [](const std::string& word) {
    return fmt::format("{} location /word {{ respond 200 {}; }}", proxy_all, word);
  };
  Gateway gateway{backend.upstream() + "http2 on;", routes("old")};
  Http2Client client{gateway.port()};
  client.write({client.head(1, client.fields("/held"))});
  ASSERT_TRUE(backend.receives(1));
  ASSERT_EQ(gateway.reload(backend.upstream() + "http2 on;", routes("new")).status, 0);
  client.write({client.head(3, client.fields("/word"))});
  EXPECT_EQ(client.response(3).body, "new");

  gateway.process().signal(SIGQUIT);
  EXPECT_EQ(client.read_until(Frame::goaway).number(), Http2Endpoint::largest_window);
  // This request crosses the notice, as a real client's may.
  client.write({client.head(5, client.fields("/word"))});
  EXPECT_EQ(client.read_until(Frame::goaway).number(), 5);
  backend.release();
  EXPECT_EQ(client.response(5).body, "new");
  EXPECT_EQ(client.response(1).body, "/held");
  EXPECT_TRUE(client.closed_by_peer());
  client.close();
  EXPECT_EQ(gateway.wait(), 0);
}

}  // namespace
}  // namespace sluice::test
