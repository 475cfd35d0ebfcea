// Signals, draining and reloads.

#include <atomic>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

std::string says(std::string_view word) {
  return fmt::format("location / {{ respond 200 {}; }} location /metrics {{ metrics; }}", word);
}

bool stops_listening(const Gateway& gateway) {
  return eventually([&] { return !is_listening(gateway.port()); });
}

void expect_drain(const std::function<void(Gateway&)>& ask_to_quit) {
  Backend backend{held};
  Gateway gateway{backend.upstream(), proxy_all, {.main = "worker_processes 2;"}};
  HttpClient client = gateway.connect();
  client.start({.target = "/slow"});
  ASSERT_TRUE(backend.receives(1));

  ask_to_quit(gateway);
  EXPECT_TRUE(stops_listening(gateway));
  backend.release();
  const Response response = client.read_response();
  EXPECT_EQ(response.body, "/slow");
  EXPECT_EQ(response.header("Connection"), "close");
  EXPECT_TRUE(client.closed_by_peer());
  client.close();
  EXPECT_EQ(gateway.wait(), 0);
  EXPECT_THAT(gateway.access_log(), HasSubstr("/slow"));
}

void expect_stop_at_once(const std::function<void(Gateway&)>& ask_to_stop) {
  Backend backend{held};
  Gateway gateway{backend.upstream(), proxy_all, {.main = "worker_shutdown_timeout 1h;"}};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));

  ask_to_stop(gateway);
  EXPECT_EQ(gateway.wait(), 0);
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Shutdown, TermDrains) {
  expect_drain([](Gateway& gateway) { gateway.process().signal(SIGTERM); });
}

TEST(Shutdown, QuitDrains) {
  expect_drain([](Gateway& gateway) { gateway.process().signal(SIGQUIT); });
}

TEST(Shutdown, TheQuitCommandDrains) {
  expect_drain([](Gateway& gateway) { EXPECT_EQ(gateway.control({"-s", "quit"}).status, 0); });
}

TEST(Shutdown, IntStopsAtOnce) {
  expect_stop_at_once([](Gateway& gateway) { gateway.process().signal(SIGINT); });
}

TEST(Shutdown, TheStopCommandStopsAtOnce) {
  expect_stop_at_once([](Gateway& gateway) { EXPECT_EQ(gateway.control({"-s", "stop"}).status, 0); });
}

TEST(Shutdown, IntCutsADrainShort) {
  expect_stop_at_once([](Gateway& gateway) {
    gateway.process().signal(SIGTERM);
    EXPECT_TRUE(stops_listening(gateway));
    gateway.process().signal(SIGINT);
  });
}

TEST(Shutdown, ADrainEndsAtWorkerShutdownTimeout) {
  Backend backend{held};
  Gateway gateway{backend.upstream(), proxy_all, {.main = "worker_shutdown_timeout 200ms;"}};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  EXPECT_EQ(gateway.stop(), 0);
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(Shutdown, AnUploadInFlightFinishes) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.start({"POST", "/", {{"Content-Length", "4"}, {"Expect", "100-continue"}}});
  ASSERT_EQ(read_response_head(client).status, 100);
  gateway.process().signal(SIGTERM);
  ASSERT_TRUE(stops_listening(gateway));
  ASSERT_FALSE(client.readable(1500ms)) << "it was taken for an idle connection";
  client.send("body");
  EXPECT_EQ(client.read_response().body, "body");
  client.close();
  EXPECT_EQ(gateway.wait(), 0);
}

TEST(Shutdown, AnIdleConnectionGetsOneMoreAnswerAndHealthSays503) {
  Gateway gateway{"", "location / { health; }", {.main = "worker_shutdown_timeout 1h;"}};
  HttpClient asking = gateway.connect();
  HttpClient silent = gateway.connect();
  EXPECT_EQ(silent.get("/").status, 200);
  Response response = asking.get("/");
  EXPECT_EQ(response.status, 200);

  gateway.process().signal(SIGTERM);
  ASSERT_TRUE(eventually([&] { return (response = asking.get("/")).status != 200; }));
  EXPECT_EQ(response.status, 503);
  EXPECT_EQ(response.header("Connection"), "close");
  asking.close();
  EXPECT_TRUE(silent.closed_by_peer());
  EXPECT_EQ(gateway.wait(), 0);
}

TEST(Shutdown, SigpipeIsIgnored) {
  Gateway gateway{"", says("alive")};
  gateway.process().signal(SIGPIPE);
  EXPECT_EQ(gateway.get("/").body, "alive");
}

TEST(Reload, HasTakenEffectWhenTheCommandReturnsAndKeepsConnections) {
  Gateway gateway{"", says("old"), {.main = "worker_processes 2;"}};
  std::vector<HttpClient> clients;
  for (int i = 0; i < 8; ++i) EXPECT_EQ(clients.emplace_back(gateway.port()).get("/").body, "old");
  ASSERT_EQ(gateway.reload("", says("new")).status, 0);
  for (auto& client : clients) EXPECT_EQ(client.get("/").body, "new");
  EXPECT_EQ(gateway.metric(R"(sluice_reloads_total{result="ok"})"), 1);
}

TEST(Reload, HupReloads) {
  Gateway gateway{"", says("old")};
  gateway.write_config(one_server("", says("new")));
  gateway.process().signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return gateway.get("/").body == "new"; }));
}

TEST(Reload, ABadFileIsReportedAndChangesNothing) {
  Gateway gateway{"", says("old")};
  const Outcome outcome = gateway.reload("", says("new") + "proxy_pas x;");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ContainsRegex("sluice.conf:[0-9]+: unknown directive \"proxy_pas\""));
  EXPECT_EQ(gateway.get("/").body, "old");
  EXPECT_EQ(gateway.reload("", says("fixed")).status, 0);
  EXPECT_EQ(gateway.get("/").body, "fixed");
}

TEST(Reload, ABadFileOnHupIsLoggedAndCounted) {
  Gateway gateway{"", says("old")};
  gateway.write_config({"nonsense;"});
  gateway.process().signal(SIGHUP);
  EXPECT_TRUE(gateway.logs_error("nonsense"));
  EXPECT_TRUE(eventually([&] { return gateway.metric(R"(sluice_reloads_total{result="failed"})") == 1; }));
  EXPECT_EQ(gateway.get("/").body, "old");
}

TEST(Reload, APortThatCannotBeBoundChangesNothing) {
  const Backend squatter;
  const int added = free_port();
  Gateway gateway{"", says("old")};
  const Outcome outcome =
      gateway.reload("", fmt::format("listen 127.0.0.1:{}; listen {}; {}", added, squatter.address(), says("new")));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr(std::to_string(squatter.port())));
  EXPECT_EQ(gateway.get("/").body, "old");
  EXPECT_FALSE(is_listening(added));
}

TEST(Reload, ARequestInFlightKeepsItsConfiguration) {
  Backend backend{held};
  Gateway gateway{backend.upstream() + "add_header X-Version old;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({.target = "/slow"});
  ASSERT_TRUE(backend.receives(1));
  for (int i = 0; i < 2; ++i) ASSERT_EQ(gateway.reload("add_header X-Version new;", says("new")).status, 0);

  backend.release();
  const Response response = client.read_response();
  EXPECT_EQ(response.body, "/slow");
  EXPECT_EQ(response.header("X-Version"), "old");
  EXPECT_EQ(client.get("/").header("X-Version"), "new");
}

TEST(Reload, UpstreamPoolsCarryOverUnlessTheirServersChange) {
  Backend first;
  Backend second;
  Gateway gateway{first.upstream(), proxy_all};
  EXPECT_EQ(gateway.get("/").status, 200);
  ASSERT_EQ(gateway.reload(first.upstream(), proxy_all).status, 0);
  EXPECT_EQ(gateway.get("/").status, 200);
  EXPECT_EQ(first.connections(), 1);

  ASSERT_EQ(gateway.reload(second.upstream(), proxy_all).status, 0);
  EXPECT_EQ(gateway.get("/").status, 200);
  EXPECT_THAT(second.requests(), SizeIs(1));
}

TEST(Reload, TheNumberOfWorkersMayChange) {
  Gateway gateway{"", says("1")};
  for (const int workers : {4, 1, 2}) {
    const std::string word = std::to_string(workers);
    ASSERT_EQ(gateway.reload(one_server("", says(word), fmt::format("worker_processes {};", workers))).status, 0);
    for (int i = 0; i < 20; ++i) EXPECT_EQ(gateway.get("/").body, word);
  }
}

TEST(Reload, NoRequestFailsMeanwhile) {
  Backend backend;
  const std::string http = backend.upstream() + "access_log off; keepalive_requests 1000000;";
  Gateway gateway{http, proxy_all, {.main = "worker_processes 2;"}};
  std::atomic<bool> done = false;
  in_parallel(5, [&](int role) {
    if (role == 0) {
      for (int i = 0; i < 10; ++i) EXPECT_EQ(gateway.reload(http, proxy_all).status, 0);
      done = true;
      return;
    }
    HttpClient kept = gateway.connect();
    for (int i = 0; i < 2000 && !done; ++i) ASSERT_EQ((role % 2 == 0 ? kept.get("/") : gateway.get("/")).status, 200);
  });
}

}  // namespace
}  // namespace sluice::test
