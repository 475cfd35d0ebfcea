#include <deque>
#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(Overload, AtTheConnectionLimitTheIdleMakeWayAndTheBusyDoNot) {
  Backend backend{held};
  Gateway gateway{backend.upstream(),
                  std::string{proxy_all} + "location /quick { return 200; }",
                  {.main = "events { worker_connections 4; }"}};
  std::deque<HttpClient> idle;
  for (int i = 0; i < 10; ++i) ASSERT_EQ(idle.emplace_back(gateway.port()).get("/quick").status, 200);
  EXPECT_TRUE(idle.front().closed_by_peer());
  std::deque<HttpClient> busy;
  for (std::size_t i = 1; i <= 4; ++i) {
    busy.emplace_back(gateway.port()).start({});
    ASSERT_TRUE(backend.receives(i));
  }
  EXPECT_TRUE(gateway.connect().closed_by_peer());
  backend.release();
  for (HttpClient& client : busy) EXPECT_EQ(client.read_response().status, 200);
  EXPECT_EQ(gateway.get("/quick").status, 200);
  EXPECT_EQ(occurrences(gateway.error_log(), "worker_connections are not enough"), 1U);
}

TEST(Overload, ClientsThatNeverFinishAHeadDoNotKeepOthersOut) {
  Gateway gateway{"", "return 200;", {.main = "events { worker_connections 8; }"}};
  std::deque<Connection> slow;
  for (int i = 0; i < 30; ++i) {
    slow.emplace_back(gateway.port()).try_send("GET / HTTP/1.1\r\nHost: a\r\nX-Slow: ");
    ASSERT_EQ(gateway.get("/").status, 200) << i;
  }
}

TEST(Overload, AClientThatStopsReadingAFileIsTimedOut) {
  Gateway gateway{"send_timeout 200ms;", ""};
  write_file(gateway.path("html/large"), std::string(32 * MiB, 'x'));
  HttpClient client = gateway.connect();
  client.start({.target = "/large"});
  EXPECT_THAT(gateway.access_lines(1).at(0), HasSubstr("reason=client_left"));
}

TEST(Overload, AFullDiskCostsOnlyLogLinesAndLoggingResumes) {
  const std::string server = "location / { return 200; } location /metrics { access_log off; metrics; }";
  Gateway gateway{"", server};
  std::filesystem::create_symlink("/dev/full", gateway.path("access.log"));
  ASSERT_EQ(gateway.reload("access_log access.log; error_log access.log info;", server).status, 0);
  EXPECT_THAT(gateway.statuses("/", 200), Each(200));
  EXPECT_TRUE(eventually([&] { return gateway.metric("sluice_log_lines_dropped_total") == 200; }));
  const Duration used = gateway.process().cpu_time();
  EXPECT_TRUE(throughout(500ms, [&] { return gateway.process().cpu_time() < used + 250ms; }));
  std::filesystem::remove(gateway.path("access.log"));
  ASSERT_EQ(gateway.control({"-s", "reopen"}).status, 0);
  gateway.get("/after");
  EXPECT_TRUE(eventually([&] { return contains(read_file(gateway.path("access.log")), "/after"); }));
}

TEST(Overload, RunningOutOfDescriptorsIsNotHeldAgainstTheBackends) {
  Backend first;
  Backend second;
  Gateway gateway{fmt::format("upstream backend {{ server {} fail_timeout=1h; server {} fail_timeout=1h; }}",
                              first.address(), second.address()),
                  proxy_all,
                  {.process = {.open_files = rlimit{64, 64}}}};
  std::deque<HttpClient> crowd;
  for (int i = 0; i < 80; ++i) crowd.emplace_back(gateway.port());
  ASSERT_TRUE(gateway.logs_error("cannot accept connections"));
  EXPECT_EQ(crowd.front().get("/").json("/error"), "overloaded");
  crowd.clear();
  EXPECT_TRUE(eventually([&] { return gateway.get("/").status == 200; }));
}

}  // namespace
}  // namespace sluice::test
