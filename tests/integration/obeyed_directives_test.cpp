// A directive that loads does what it says.
#include <sys/resource.h>

#include "support/certificates.hpp"
#include "support/config_check.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(ObeyedDirectives, ThoseOfTheProcessApply) {
  Gateway gateway{
      "",
      R"(location / { content_by_lua_block { ngx.print(os.getenv("GREETING"), os.getenv("PATH") and "" or "?") } })",
      {.main = "env GREETING=hello; env PATH; worker_priority 19; worker_rlimit_core 0;"}};
  EXPECT_EQ(gateway.get("/").body, "hello");
  EXPECT_EQ(::getpriority(PRIO_PROCESS, gateway.process().pid()), 19);
  rlimit core{};
  ASSERT_EQ(::prlimit(gateway.process().pid(), RLIMIT_CORE, nullptr, &core), 0);
  EXPECT_EQ(core.rlim_max, 0U);
}

TEST(ObeyedDirectives, AListenerKeepsItsConnectionsAlive) {
  const int port = free_port();
  const Gateway gateway{"",
                        fmt::format("listen 127.0.0.1:{} so_keepalive=30m::3; location / {{ respond 200; }}", port)};
  HttpClient client{port};
  ASSERT_EQ(client.get("/").status, 200);
  // The kernel shows an established socket's keep-alive timer as number 2.
  const auto has_timer = [port] {
    return Value(lines(read_file("/proc/net/tcp")),
                 Contains(ContainsRegex(fmt::format(":{:04X} [0-9A-F:]+ 01 [0-9A-F:]+ 02:", port))));
  };
  EXPECT_TRUE(eventually(has_timer));
}

TEST(ObeyedDirectives, AMissingFileIsLoggedUnlessThatIsTurnedOff) {
  const Gateway gateway{"", "root .; location /quiet { log_not_found off; }"};
  gateway.get("/quiet");
  gateway.get("/loud");
  EXPECT_TRUE(gateway.logs_error("was not found"));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr("quiet")));
}

TEST(ObeyedDirectives, AVolatileMapIsWorkedOutAtEveryReading) {
  const Gateway gateway{"map $n $m { volatile; 1 one; 2 two; }",
                        "location / { set $n 1; set $a $m; set $n 2; return 200 $a$m; }"};
  EXPECT_EQ(gateway.get("/").body, "onetwo");
}

TEST(ObeyedDirectives, ThoseThatWouldNotBeObeyedAreRefusedByName) {
  EXPECT_THAT(refusal_of("rewrite_by_lua_no_postpone on;", ""), HasSubstr("rewrite_by_lua_no_postpone on"));
  EXPECT_THAT(refusal_of("", "redis_guard off; redis_guard keys;"), HasSubstr("redis_guard off"));
}

}  // namespace
}  // namespace sluice::test
