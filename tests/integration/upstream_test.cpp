// Choosing among servers, and what their failures change.

#include <deque>
#include <filesystem>

#include "support/harness.hpp"
#include "support/load.hpp"

namespace sluice::test {
namespace {

std::string group(std::initializer_list<std::string> lines) {
  return fmt::format("upstream backend {{ {}; }}", fmt::join(lines, "; "));
}
std::string server(const Backend& backend, std::string_view options = "") {
  return fmt::format("server {} {}", backend.address(), options);
}

std::string answers(const Gateway& gateway, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += gateway.get("/").body;
  return all;
}

void hangs_up(Call& call) { call.close(); }

TEST(Upstream, APostAnsweredWith500IsNotResentAndItsReplyArrives) {
  const Script fails = replies({500, {{"Content-Type", "application/json"}}, R"({"why":"no stock"})"});
  Backend first{fails};
  Backend second{fails};
  Gateway gateway{group({server(first), server(second)}) + "proxy_next_upstream error http_500;", proxy_all};
  for (const Response& response : {gateway.post("/", "order"), gateway.get("/")}) {
    EXPECT_EQ(response.status, 500);
    EXPECT_EQ(response.json("/why"), "no stock");
  }
  EXPECT_THAT(first.requests(), ElementsAre(Field(&Request::method, "POST"), Field(&Request::method, "GET")));
  EXPECT_THAT(second.requests(), ElementsAre(Field(&Request::method, "GET")));
}

TEST(Upstream, NextUpstreamSaysWhatIsTriedAgain) {
  Backend good{replies({.body = "good"})};
  const Script stalls = [](Call& call) { call.stall(); };
  const std::vector<std::tuple<Script, std::string, int>> cases{
      {hangs_up, "", 200},
      {hangs_up, "proxy_next_upstream off;", 502},
      {hangs_up, "proxy_next_upstream_tries 1;", 502},
      {stalls, "proxy_read_timeout 1s;", 200},
      {stalls, "proxy_read_timeout 50ms; proxy_next_upstream error;", 504},
      {stalls, "proxy_read_timeout 50ms; proxy_next_upstream_timeout 20ms;", 504},
      {sends("nonsense\r\n\r\n"), "", 502},
      {sends("nonsense\r\n\r\n"), "proxy_next_upstream invalid_header;", 200},
      {replies({503}), "", 503},
      {replies({503}), "proxy_next_upstream http_503;", 200}};
  const std::string body = noise(200 * KiB);
  for (const auto& [script, settings, status] : cases) {
    Backend bad{script};
    Gateway gateway{group({server(bad), server(good)}) + settings, proxy_all};
    EXPECT_EQ(gateway.request({"PUT", "/", {}, body}).status, status) << settings;
  }
  for (const Request& request : good.requests()) EXPECT_TRUE(request.body == body);
}

TEST(Upstream, AFailingServerIsSetAsideAndLaterTriedByOneRequest) {
  std::atomic<bool> broken = true;
  Backend flaky{[&](Call& call) { broken ? call.close() : call.reply({.body = "a"}); }};
  Backend steady{replies({.body = "b"})};
  Gateway lasting{group({server(flaky, "max_fails=2 fail_timeout=1h"), server(steady)}), proxy_all};
  EXPECT_EQ(answers(lasting, 12), repeat("b", 12));
  EXPECT_THAT(flaky.requests(), SizeIs(2));
  Gateway brief{group({server(flaky, "fail_timeout=300ms"), server(steady)}), proxy_all};
  EXPECT_EQ(answers(brief, 2), "bb");
  broken = false;
  EXPECT_TRUE(eventually([&] { return occurrences(answers(brief, 6), "a") == 3; }));
}

TEST(Upstream, ABackupServesOnlyWhileTheOthersCannot) {
  Backend primary{replies({.body = "a"})};
  Backend backup{replies({.body = "b"})};
  Gateway gateway{group({server(backup, "backup fail_timeout=1h"), server(primary, "fail_timeout=1h")}), proxy_all};
  EXPECT_EQ(answers(gateway, 3), "aaa");
  primary.stop();
  EXPECT_EQ(answers(gateway, 3), "bbb");
  backup.stop();
  EXPECT_EQ(gateway.get("/").json("/error"), "bad_gateway");
  EXPECT_EQ(gateway.get("/").json("/error"), "no_live_upstreams");
}

TEST(Upstream, LeastConnAndMaxConnsCountOverAllWorkers) {
  for (const auto& [method, options] : {std::pair{"least_conn", ""}, std::pair{"keepalive 8", "max_conns=1"}}) {
    Backend slow{held};
    Backend quick{replies({.body = "q"})};
    Gateway gateway{
        group({method, server(slow, options), server(quick)}), proxy_all + observed, {.main = "worker_processes 3;"}};
    HttpClient waiting = gateway.connect();
    waiting.start({});
    ASSERT_TRUE(slow.receives(1));
    const auto is_idle = [&] {
      return gateway.admin("GET", "status").json("/data/upstreams/backend/servers/1/active") == "0";
    };
    for (int i = 0; i < 6; ++i) ASSERT_TRUE(eventually(is_idle) && gateway.get("/").body == "q");
    EXPECT_THAT(slow.requests(), SizeIs(1));
    slow.release();
    EXPECT_EQ(waiting.read_response().status, 200);
  }
}

TEST(Upstream, AConsistentHashMovesOnlyTheKeysOfTheServerThatLeft) {
  std::deque<Backend> backends;
  for (const char* name : {"a", "b", "c"}) backends.emplace_back(replies({.body = name}));
  Gateway gateway{group({"hash $uri consistent", server(backends[0]), server(backends[1]), server(backends[2])}),
                  proxy_all};
  std::string before;
  for (int key = 0; key < 60; ++key) before += gateway.get(fmt::format("/{}", key)).body;
  backends[1].stop();
  for (int key = 0; key < 60; ++key) {
    EXPECT_THAT(gateway.get(fmt::format("/{}", key)).body,
                MatchesRegex(before[key] == 'b' ? "a|c" : before.substr(key, 1)));
  }
}

TEST(Upstream, AHealthCheckTakesAServerOutAndPutsItBackWithNoRequestFailing) {
  for (const bool in_location : {false, true}) {
    std::atomic<int> health = 200;
    Backend sick{[&](Call& call) { call.reply({call.request.target == "/up?deep" ? health.load() : 200, {}, "a"}); }};
    Backend well{replies({.body = "b"})};
    const std::string check = "health_check uri=/up?deep interval=50ms timeout=10s fails=2 passes=2";
    Gateway gateway{
        group({server(sick), server(well), in_location ? "keepalive 8" : check}),
        fmt::format("location / {{ proxy_pass http://backend; {} }}", in_location ? check + ";" : "") + observed,
        {.main = "worker_processes 2;"}};
    health = 503;
    ASSERT_TRUE(gateway.logs_error("fails its health check: status 503"));
    EXPECT_EQ(answers(gateway, 6), "bbbbbb");
    EXPECT_EQ(gateway.admin("GET", "status").json("/data/upstreams/backend/servers/0/status"), "down");
    ASSERT_EQ(
        gateway
            .reload(group({server(sick), server(well, "weight=1 max_fails=9"), in_location ? "keepalive 8" : check}),
                    fmt::format("location / {{ proxy_pass http://backend; {} }}", in_location ? check + ";" : ""))
            .status,
        0);
    EXPECT_EQ(answers(gateway, 6), "bbbbbb");
    health = 200;
    EXPECT_TRUE(eventually([&] { return contains(answers(gateway, 2), "a"); }));
    EXPECT_EQ(occurrences(gateway.error_log(), "fails its health check"), 1U);
  }
}

TEST(Upstream, RemovingAHealthCheckEndsItsVerdict) {
  Backend backend{[](Call& call) { call.reply({call.request.target == "/up" ? 500 : 200}); }};
  Gateway gateway{group({server(backend), "health_check uri=/up"}), proxy_all};
  ASSERT_TRUE(eventually([&] { return gateway.get("/").status == 502; }));
  ASSERT_EQ(gateway.reload(group({server(backend)}), proxy_all).status, 0);
  EXPECT_TRUE(eventually([&] { return gateway.get("/").status == 200; }));
}

TEST(Upstream, WithOneOfTwoBackendsKilledUnderLoadNoGetFails) {
  Gateway doomed{"access_log off;", "return 200 a;"};
  Gateway survivor{"access_log off;", "return 200 b;"};
  Gateway gateway{fmt::format("access_log off; upstream backend {{ server 127.0.0.1:{}; server 127.0.0.1:{}; }}",
                              doomed.port(), survivor.port()),
                  proxy_all,
                  {.main = "worker_processes 2;"}};
  Load load{{gateway.port()}, {.clients = 16}};
  ASSERT_TRUE(load.advances(1000));
  EXPECT_EQ(doomed.stop(SIGKILL), 128 + SIGKILL);
  ASSERT_TRUE(load.advances(1000));
  EXPECT_THAT(load.stop(), ElementsAre(Key(200)));
}

TEST(Upstream, ANameIsFollowedToItsNewAddressThoughTheOldOneStillAnswers) {
  Backend before{replies({.body = "old"})};
  Backend after{replies({.body = "new"}), {.host = "127.0.0.2", .port = before.port()}};
  const TempDir folder;
  folder.write("hosts", "127.0.0.1 app.test\n");

  Gateway gateway{fmt::format("access_log off; upstream backend {{ server app.test:{}; keepalive_requests 1000000; }}",
                              before.port()),
                  proxy_all,
                  {.process = {.env = {"CARES_HOSTS=" + folder.path("hosts")}}}};
  EXPECT_EQ(gateway.get("/").body, "old");
  folder.write("hosts", "127.0.0.2 app.test\n");
  EXPECT_TRUE(eventually([&] { return gateway.get("/").body == "new"; }));
}

TEST(Upstream, MayBeAUnixSocket) {
  const Gateway application{"", "listen unix:app.sock; return 200 $request_uri;"};
  const std::string socket = application.path("app.sock");
  Gateway gateway{group({"server unix:" + socket}),
                  fmt::format("{} location /a/ {{ proxy_pass http://unix:{}:/b/; }}", proxy_all, socket)};
  EXPECT_EQ(gateway.get("/x").body, "/x");
  EXPECT_EQ(gateway.get("/a/x").body, "/b/x");
}

}  // namespace
}  // namespace sluice::test
