// The reverse proxy: what it forwards, its pools, and upstreams that fail.

#include <sys/socket.h>

#include <atomic>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

std::vector<std::string> methods(const Backend& backend) {
  std::vector<std::string> seen;
  for (const Request& request : backend.requests()) seen.push_back(request.method);
  return seen;
}

std::string upstream_of(int first_port, int second_port) {
  return fmt::format("upstream backend {{ server 127.0.0.1:{}; server 127.0.0.1:{}; }}", first_port, second_port);
}

void close_when_reused(Call& call) {
  if (call.sequence == 0) {
    echo(call);
  } else {
    call.close();
  }
}

TEST(Proxy, TheTargetPassesByteForByte) {
  Backend backend;
  Gateway gateway{backend.upstream(), "location /api/ { proxy_pass http://backend; }"};
  const std::string target = "/api/a%2Fb/%3Cx%3E?q=a+b%20c";
  EXPECT_EQ(gateway.get(target).status, 200);
  EXPECT_EQ(backend.last_request().target, target);
}

TEST(Proxy, AGetIsRetriedWhenAPooledConnectionCloses) {
  Backend backend{close_when_reused};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/first").body, "/first");
  EXPECT_EQ(client.get("/second").body, "/second");
  EXPECT_THAT(backend.requests(), SizeIs(3));
  EXPECT_EQ(backend.connections(), 2);
}

TEST(Proxy, APostThatWasSentIsNotRetried) {
  for (const Request& request : {Request{"POST", "/", {}, "pay"}, Request{"POST"}, Request{"PATCH", "/", {}, "pay"}}) {
    Backend backend{close_when_reused};
    Gateway gateway{backend.upstream(), proxy_all};
    HttpClient client = gateway.connect();
    EXPECT_EQ(client.get("/").status, 200);
    EXPECT_TRUE(is_error(client.request(request), 502));
    EXPECT_THAT(methods(backend), ElementsAre("GET", request.method));
  }
}

TEST(Proxy, APooledConnectionThatClosedWhileIdleIsNotUsed) {
  Backend backend{sends_and_closes(serialize(Response{}))};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(client.post("/", "pay").status, 200);
    ASSERT_TRUE(eventually([&] { return backend.open_connections() == 0; }));
  }
  EXPECT_THAT(backend.requests(), SizeIs(3));
}

TEST(Proxy, EachEventIsForwardedAsItComes) {
  const auto event = [](int number) { return fmt::format("data: {}\n\n", number); };
  for (const bool chunked : {true, false}) {
    // The backend sends an event only once the client has all that came before, so any buffering is a deadlock.
    std::atomic<int> seen = -1;
    Backend backend{[&](Call& call) {
      call.send(fmt::format("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n{}\r\n\r\n",
                            chunked ? "Transfer-Encoding: chunked" : "Connection: close"));
      for (int i = 0; i < 5; ++i) {
        call.wait_until([&] { return seen == i; });
        call.send(chunked ? chunk(event(i)) : event(i));
      }
      call.wait_until([&] { return seen == 5; });
      if (chunked) call.send(chunk(""));
      call.close();
    }};
    Gateway gateway{backend.upstream(), proxy_all};
    HttpClient client = gateway.connect();
    client.start({});
    Response response = read_response_head(client);
    seen = 0;
    std::string stream;
    read_body(client, response, [&](std::string_view piece) {
      stream += piece;
      seen = static_cast<int>(occurrences(stream, "\n\n"));
    });
    EXPECT_EQ(stream, event(0) + event(1) + event(2) + event(3) + event(4));
  }
}

TEST(Proxy, AnUnbufferedUploadIsForwardedAsItComes) {
  std::atomic<std::size_t> arrived = 0;
  Backend backend{[&](Call& call) {
                    read_body(call.connection, call.request, [&](std::string_view piece) { arrived += piece.size(); });
                    call.reply({});
                  },
                  {.reads_body = false}};
  Gateway gateway{backend.upstream() + "proxy_request_buffering off;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Transfer-Encoding", "chunked"}}});
  for (std::size_t sent = 4; sent <= 12; sent += 4) {
    client.send(chunk("part"));
    ASSERT_TRUE(eventually([&] { return arrived == sent; }));
  }
  client.send(chunk(""));
  EXPECT_EQ(client.read_response().status, 200);
}

TEST(Proxy, BodiesOfAnySizeArriveIntact) {
  Backend backend;
  Gateway gateway{backend.upstream() + "client_max_body_size 0;", proxy_all};
  HttpClient client = gateway.connect();
  for (const std::size_t size : {1UL, 4095UL, 4096UL, 16385UL, 65536UL, 65537UL, 9 * MiB}) {
    const std::string body = noise(size);
    EXPECT_TRUE(client.post("/", body).body == body) << size << " bytes with a length";
    EXPECT_TRUE(client.post("/", chunk(body) + chunk(""), {{"Transfer-Encoding", "chunked"}}).body == body)
        << size << " bytes in a chunk";
  }
}

TEST(Proxy, ParallelClientsGetTheirOwnReplies) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all, {.main = "worker_processes 2;"}};
  in_parallel(16, [&](int index) {
    HttpClient client = gateway.connect();
    for (int i = 0; i < 50; ++i) {
      const std::string body = noise(1 + i * 400, index * 100 + i);
      ASSERT_TRUE(client.post("/", body).body == body);
    }
  });
}

TEST(Proxy, UpstreamConnectionsAreKeptAliveWhateverTheClientDoes) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  EXPECT_EQ(gateway.get("/", {{"Connection", "close"}}).status, 200);
  EXPECT_EQ(gateway.post("/", "body").status, 200);
  EXPECT_EQ(gateway.request({.version = "HTTP/1.0"}).status, 200);
  EXPECT_EQ(gateway.get("/").status, 200);
  EXPECT_THAT(backend.requests(), Each(Field(&Request::version, "HTTP/1.1")));
  EXPECT_EQ(backend.connections(), 1);
}

TEST(Proxy, AnUpstreamThatSaysCloseIsNotReused) {
  Backend backend{replies({.headers = {{"Connection", "close"}}})};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.get("/").status, 200);
  EXPECT_EQ(client.get("/").status, 200);
  EXPECT_EQ(backend.connections(), 2);
}

TEST(Proxy, KeepaliveBoundsTheIdlePool) {
  Backend backend{held};
  Gateway gateway{fmt::format("upstream backend {{ server {}; keepalive 2; }}", backend.address()), proxy_all};
  std::vector<HttpClient> clients;
  for (int i = 0; i < 6; ++i) clients.emplace_back(gateway.port()).start({});
  ASSERT_TRUE(backend.receives(6));
  backend.release();
  for (auto& client : clients) EXPECT_EQ(client.read_response().status, 200);
  EXPECT_TRUE(eventually([&] { return backend.open_connections() == 2; }));
}

TEST(Proxy, ServersTakeTurns) {
  Backend first;
  Backend second;
  Gateway gateway{upstream_of(first.port(), second.port()), proxy_all};
  EXPECT_THAT(gateway.statuses("/", 10), Each(200));
  EXPECT_THAT(first.requests(), SizeIs(5));
  EXPECT_THAT(second.requests(), SizeIs(5));
}

TEST(Proxy, AServerThatRefusesIsSkippedEvenForAPost) {
  Backend backend;
  Gateway gateway{upstream_of(free_port(), backend.port()), proxy_all};
  for (int i = 0; i < 4; ++i) EXPECT_EQ(gateway.post("/", "pay").body, "pay");
  EXPECT_THAT(backend.requests(), SizeIs(4));
}

TEST(Proxy, APostThatWasSentGoesToNoOtherServer) {
  Backend first{sends_and_closes("")};
  Backend second{sends_and_closes("")};
  Gateway gateway{upstream_of(first.port(), second.port()), proxy_all};
  EXPECT_TRUE(is_error(gateway.post("/", "pay"), 502));
  EXPECT_EQ(first.requests().size() + second.requests().size(), 1U);
}

TEST(Proxy, NoServerIs502UntilOneAppears) {
  const int port = free_port();
  Gateway gateway{"", fmt::format("location / {{ proxy_pass http://127.0.0.1:{}; }}", port)};
  EXPECT_TRUE(is_error(gateway.get("/"), 502));
  EXPECT_TRUE(gateway.logs_error(fmt::format("127.0.0.1:{}", port)));
  Backend backend{echo, {.port = port}};
  EXPECT_TRUE(eventually([&] { return gateway.get("/").status == 200; }));
}

TEST(Proxy, HostNamesAreResolved) {
  Backend backend;
  Gateway gateway{fmt::format("upstream backend {{ server localhost:{}; }}", backend.port()),
                  fmt::format(R"(location /pool {{ proxy_pass http://backend; }}
                                 location /direct {{ proxy_pass http://localhost:{0}; }}
                                 location /variable {{ set $name localhost; proxy_pass http://$name:{0}; }})",
                              backend.port())};
  for (const char* target : {"/pool", "/direct", "/variable"}) EXPECT_EQ(gateway.get(target).body, target);
  EXPECT_EQ(backend.last_request().header("Host"), fmt::format("localhost:{}", backend.port()));
}

TEST(Proxy, ASilentUpstreamIs504AndItsLateReplyGoesToNobody) {
  Backend backend{held};
  Gateway gateway{backend.upstream(), R"(location /hasty { proxy_read_timeout 200ms; proxy_pass http://backend; }
                                         location / { proxy_pass http://backend; })"};
  EXPECT_TRUE(is_error(gateway.get("/hasty"), 504));
  backend.release();
  EXPECT_EQ(gateway.get("/next").body, "/next");
}

TEST(Proxy, AnUpstreamThatNeverAcceptsIs504) {
  // With its backlog full, a listener leaves further connection attempts unanswered.
  const int port = free_port();
  const Descriptor listener = bind_socket("127.0.0.1", port);
  ASSERT_EQ(::listen(listener.get(), 0), 0);
  const Connection filler{port};
  Gateway gateway{"proxy_connect_timeout 200ms;",
                  fmt::format("location / {{ proxy_pass http://127.0.0.1:{}; }}", port)};
  EXPECT_TRUE(is_error(gateway.get("/"), 504));
}

TEST(Proxy, AnUpstreamThatStopsReadingIs504) {
  Backend backend{held, {.reads_body = false}};
  Gateway gateway{backend.upstream() + "proxy_send_timeout 200ms; client_max_body_size 0;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Content-Length", std::to_string(1024 * MiB)}}});
  const std::string piece(64 * KiB, 'x');
  for (int i = 0; i < 16 * 1024 && !client.readable(); ++i) client.try_send(piece);
  EXPECT_TRUE(is_error(client.read_response(), 504));
}

TEST(Proxy, TheReadTimeoutIsBetweenReads) {
  Backend backend{[](Call& call) {
    call.reply({.headers = {{"Content-Length", "30"}}});
    for (int i = 0; i < 30; ++i) {
      pace(50ms);
      call.send("x");
    }
  }};
  Gateway gateway{backend.upstream() + "proxy_read_timeout 1s;", proxy_all};
  EXPECT_EQ(gateway.get("/").body, repeat("x", 30));
}

TEST(Proxy, ABodyThatBreaksOffIsNeverMadeToLookWhole) {
  const Response counted{200, {{"Content-Length", "10"}}, "part"};
  const Response chunked{200, {{"Transfer-Encoding", "chunked"}}, chunk("part")};
  const std::vector<std::pair<Response, Script>> endings{
      {counted, &Call::close},
      {chunked, &Call::close},
      {chunked, &Call::stall},
      {chunked, sends("not a size\r\n")},
      {chunked, [](Call& call) { call.connection.reset(); }},
  };
  for (const auto& ending : endings) {
    Backend backend{[&](Call& call) {
      call.reply(ending.first);
      call.hold();
      ending.second(call);
    }};
    Gateway gateway{backend.upstream() + "proxy_read_timeout 1s;", proxy_all};
    HttpClient client = gateway.connect();
    client.start({});
    Response response = read_response_head(client);
    backend.release();
    EXPECT_THROW(read_body(client, response), ConnectionClosed);
    EXPECT_THAT(backend.requests(), SizeIs(1));
  }
}

TEST(Proxy, AnUpstreamMayRefuseAnUploadWithoutReadingIt) {
  Backend backend{[](Call& call) {
                    call.reply({401, {{"Connection", "close"}}, "log in first"});
                    call.hold();
                  },
                  {.reads_body = false}};
  Gateway gateway{backend.upstream() + "client_max_body_size 0;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Content-Length", std::to_string(1024 * MiB)}}});
  const std::string piece(64 * KiB, 'x');
  for (int i = 0; i < 16 * 1024 && !client.readable(); ++i) client.try_send(piece);
  const Response response = client.read_response();
  EXPECT_EQ(response.status, 401);
  EXPECT_EQ(response.body, "log in first");
}

TEST(Proxy, AClientThatLeavesIsLoggedAs499AndItsUpstreamClosed) {
  Backend backend{&Call::stall};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  client.close();
  EXPECT_TRUE(eventually([&] { return backend.open_connections() == 0; }));
  EXPECT_THAT(gateway.access_lines(1), ElementsAre(HasSubstr("\" 499 ")));
}

TEST(Proxy, HopByHopFieldsStopAtTheGateway) {
  const Headers hop_by_hop{
      {"Connection", "X-Hop, keep-alive"}, {"Connection", "x-other"},          {"X-Hop", "1"},     {"X-Other", "1"},
      {"Keep-Alive", "timeout=5"},         {"Proxy-Connection", "keep-alive"}, {"Upgrade", "h2c"}, {"X-End", "1"}};
  Backend backend{replies({.headers = hop_by_hop})};
  Gateway gateway{backend.upstream(), proxy_all};
  const Response response = gateway.get("/", hop_by_hop);
  for (const Headers& headers : {backend.last_request().headers, response.headers}) {
    for (const char* name : {"X-Hop", "X-Other", "Keep-Alive", "Proxy-Connection", "Upgrade"}) {
      EXPECT_EQ(header_value(headers, name), absent) << name;
    }
    EXPECT_THAT(header_value(headers, "Connection"), AnyOf(absent, "keep-alive"));
    EXPECT_EQ(header_value(headers, "X-End"), "1");
  }
}

TEST(Proxy, ConnectionCannotStripWhatTheGatewayAdds) {
  Backend backend;
  Gateway gateway{backend.upstream() + "proxy_set_header X-Real-IP $remote_addr;", proxy_all};
  EXPECT_EQ(gateway.post("/", "body", {{"Connection", "X-Real-IP, Host, Content-Length"}}).body, "body");
  const Request request = backend.last_request();
  EXPECT_EQ(request.header("X-Real-IP"), "127.0.0.1");
  EXPECT_EQ(request.header("Host"), "backend");
}

TEST(Proxy, ViaIsPassedOnAndNotAdded) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  gateway.get("/", {{"Via", "1.1 edge"}});
  EXPECT_EQ(backend.last_request().header("Via"), "1.1 edge");
}

TEST(Proxy, RepeatedFieldsStayApartAndInOrder) {
  Backend backend{replies(
      {.headers = {
           {"Set-Cookie", "b=2; Expires=Wed, 21 Oct 2099 07:28:00 GMT"}, {"X-Between", "1"}, {"Set-Cookie", "a=1"}}})};
  Gateway gateway{backend.upstream(), proxy_all};
  const Response response = gateway.get("/", {{"X-List", "z"}, {"X-Between", "1"}, {"x-list", "a"}});
  EXPECT_THAT(header_values(response.headers, "Set-Cookie"), ElementsAre(StartsWith("b=2"), "a=1"));
  EXPECT_THAT(header_values(backend.last_request().headers, "X-List"), ElementsAre("z", "a"));
}

TEST(Proxy, ServerAndDateAreTheGatewaysOwn) {
  Backend backend{replies({.headers = {{"Server", "inner"}, {"Date", "Thu, 01 Jan 1970 00:00:00 GMT"}}})};
  Gateway gateway{backend.upstream(), proxy_all};
  const Response response = gateway.get("/");
  EXPECT_EQ(response.header("Server"), "sluice");
  EXPECT_THAT(header_values(response.headers, "Date"), ElementsAre(Not(HasSubstr("1970"))));
}

TEST(Proxy, RepliesWithNoBodyLeaveBothConnectionsUsable) {
  Backend backend{[](Call& call) {
    const std::string& target = call.request.target;
    if (target == "/counted") return call.reply({.headers = {{"Content-Length", "12345"}}});
    if (target == "/chunked") return call.reply({.headers = {{"Transfer-Encoding", "chunked"}}});
    if (target == "/204") return call.reply({204});
    if (target == "/304") return call.reply({304, {{"Content-Length", "12345"}}});
    echo(call);
  }};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.request({"HEAD", "/counted"}).header("Content-Length"), "12345");
  EXPECT_EQ(client.request({"HEAD", "/chunked"}).status, 200);
  EXPECT_EQ(client.get("/204").status, 204);
  EXPECT_EQ(client.get("/304").status, 304);
  EXPECT_EQ(client.get("/last").body, "/last");
  EXPECT_EQ(backend.connections(), 1);
}

TEST(Proxy, InterimResponsesAreNotTakenForTheFinalOne) {
  Backend backend{sends("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nX-Hint: 1\r\n\r\n" +
                        serialize(Response{.status = 299, .body = "final"}))};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  for (int i = 0; i < 2; ++i) {
    const Response response = client.post("/", "body");
    EXPECT_EQ(response.status, 299);
    EXPECT_EQ(response.body, "final");
    EXPECT_EQ(response.header("X-Hint"), absent);
  }
}

TEST(Proxy, ResponseTrailersAreDropped) {
  Backend backend{replies({200, {{"Transfer-Encoding", "chunked"}}, chunk("a") + "0\r\nSet-Cookie: late=1\r\n\r\n"})};
  Gateway gateway{backend.upstream(), proxy_all};
  const Response response = gateway.get("/");
  EXPECT_EQ(response.body, "a");
  EXPECT_EQ(response.header("Set-Cookie"), absent);
  EXPECT_THAT(response.trailers, IsEmpty());
}

}  // namespace
}  // namespace sluice::test
