// Flags, the prefix and the pid file.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr auto hello = "location / { respond 200 hello; }";

std::string hello_on(int port, std::string_view main = "") {
  return replace_all(one_server("", hello, main).text, "@PORT@", std::to_string(port));
}

TEST(CommandLine, PrintsItsVersion) {
  for (const char* flag : {"-v", "-V"}) {
    const Outcome outcome = run_sluice({flag});
    EXPECT_EQ(outcome.status, 0) << flag;
    EXPECT_THAT(outcome.out + outcome.err, ContainsRegex("sluice.*[0-9]+\\.[0-9]+\\.[0-9]+")) << flag;
  }
}

TEST(CommandLine, HelpNamesEveryFlag) {
  for (const char* flag : {"-h", "-?"}) {
    const Outcome outcome = run_sluice({flag});
    EXPECT_EQ(outcome.status, 0) << flag;
    for (const char* name : {"-v", "-V", "-t", "-T", "-q", "-s", "-p", "-c", "-e", "-g"}) {
      EXPECT_THAT(outcome.out + outcome.err, HasSubstr(name));
    }
  }
}

TEST(CommandLine, BadArgumentsFailAndAreNamed) {
  const std::vector<std::vector<std::string>> cases{{"-x"}, {"-c"}, {"stray"}, {"-s", "dance"}, {"-c", "missing.conf"}};
  for (const auto& arguments : cases) {
    const Outcome outcome = run_sluice(arguments);
    EXPECT_EQ(outcome.status, 1) << arguments.back();
    EXPECT_THAT(outcome.err, HasSubstr(arguments.back()));
  }
}

TEST(CommandLine, WithNoFlagsItServesTheCurrentFoldersFile) {
  const TempDir folder;
  const int port = free_port();
  folder.write("config/sluice.conf", hello_on(port));
  Process sluice{{sluice_binary()}, {.folder = folder.path()}};
  ASSERT_TRUE(eventually([&] { return contains(sluice.err(), "ready"); })) << sluice.err();
  EXPECT_EQ(HttpClient{port}.get("/").body, "hello");
  EXPECT_EQ(run_sluice({"-s", "quit"}, {.folder = folder.path()}).status, 0);
  EXPECT_EQ(sluice.wait(), 0);
}

TEST(CommandLine, RelativePathsStartAtThePrefix) {
  const TempDir folder;
  folder.write("other.conf", hello_on(free_port()));
  EXPECT_EQ(run_sluice({"-t", "-p", folder.path(), "-c", "other.conf"}).status, 0);
}

TEST(CommandLine, TheCheckBindsNothingAndNeedsNoRedis) {
  const Backend squatter;
  const TempDir folder;
  const std::string limit = "rate_limit_zone z key=$uri rate=1/s; rate_limit z;";
  const std::string listen = fmt::format("server {{ listen {}; {} }}", squatter.address(), hello);
  for (const std::string& redis : {std::string{}, fmt::format("redis main {{ server {}; }}", squatter.address())}) {
    folder.write("config/sluice.conf", fmt::format("http {{ {} {} {} }}", redis, limit, listen));
    const Outcome outcome = run_sluice({"-t", "-p", folder.path()});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("test is successful"));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(squatter.connections(), 0);
  EXPECT_FALSE(file_exists(folder.path("logs/sluice.pid")));
  EXPECT_FALSE(file_exists(folder.path("data")));
}

TEST(CommandLine, AQuietCheckPrintsOnlyErrors) {
  const TempDir folder;
  folder.write("config/sluice.conf", hello_on(free_port()));
  const Outcome good = run_sluice({"-tq", "-p", folder.path()});
  EXPECT_EQ(good.status, 0);
  EXPECT_EQ(good.out + good.err, "");

  folder.write("config/sluice.conf", "nonsense;");
  const Outcome bad = run_sluice({"-tq", "-p", folder.path()});
  EXPECT_EQ(bad.status, 1);
  EXPECT_THAT(bad.err, HasSubstr("nonsense"));
}

TEST(CommandLine, TheDumpPrintsEveryFile) {
  const TempDir folder;
  const std::string main = "# a comment\nhttp { include " + folder.path("part.conf") + "; }\n";
  const std::string part = "keepalive_timeout   5s;\n";
  folder.write("config/sluice.conf", main);
  folder.write("part.conf", part);
  const Outcome outcome = run_sluice({"-T", "-p", folder.path()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(main), HasSubstr(part)));
}

TEST(CommandLine, GlobalDirectivesComeFromTheFlag) {
  Gateway gateway{"", hello, {.arguments = {"-g", "pid run/other.pid; worker_processes 2;"}}};
  EXPECT_EQ(std::stoi(read_file(gateway.path("run/other.pid"))), gateway.process().pid());
  const Outcome outcome = gateway.control({"-t", "-g", "wrker_processes 2;"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("worker_processes"));
}

TEST(CommandLine, TheErrorLogComesFromTheFlag) {
  Gateway gateway{"", hello, {.arguments = {"-e", "logs/error.log"}}};
  EXPECT_THAT(read_file(gateway.path("logs/error.log")), HasSubstr("ready"));
}

TEST(CommandLine, ThePidFileLastsAsLongAsTheProcess) {
  Gateway gateway{"", hello};
  EXPECT_EQ(std::stoi(read_file(gateway.path("logs/sluice.pid"))), gateway.process().pid());
  EXPECT_EQ(gateway.stop(), 0);
  EXPECT_FALSE(file_exists(gateway.path("logs/sluice.pid")));
}

TEST(CommandLine, ASecondInstanceIsRefusedAndHarmsNothing) {
  Gateway gateway{"", hello};
  gateway.write_config({hello_on(free_port())});  // so that only the pid file stands in its way
  const Outcome second = gateway.control({});
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, Not(IsEmpty()));
  EXPECT_EQ(std::stoi(read_file(gateway.path("logs/sluice.pid"))), gateway.process().pid());
  EXPECT_EQ(gateway.reload("", hello).status, 0);
}

TEST(CommandLine, WhatAKilledInstanceLeavesDoesNotBlockTheNext) {
  Gateway gateway{"", hello};
  EXPECT_EQ(gateway.get("/").status, 200);
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  gateway.start();
  EXPECT_EQ(gateway.reload("", hello).status, 0);
  EXPECT_EQ(gateway.get("/").status, 200);
}

TEST(CommandLine, AStalePidFileGetsNoStrangerSignalled) {
  Process stranger{{"sleep", "60"}};
  const TempDir folder;
  folder.write("config/sluice.conf", hello_on(free_port()));
  EXPECT_EQ(run_sluice({"-p", folder.path(), "-s", "stop"}).status, 1);
  folder.write("logs/sluice.pid", fmt::format("{}\n", stranger.pid()));
  EXPECT_EQ(run_sluice({"-p", folder.path(), "-s", "stop"}).status, 1);
  EXPECT_TRUE(throughout(100ms, [&] { return stranger.running(); }));
}

TEST(CommandLine, APortThatAnotherGatewayHoldsIsRefused) {
  Gateway first{"", hello, {.main = "worker_processes 2;"}};
  const TempDir folder;
  folder.write("config/sluice.conf", hello_on(first.port(), "worker_processes 2;"));
  const Outcome second = run_sluice({"-p", folder.path()});
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr(std::to_string(first.port())));
}

TEST(CommandLine, DaemonOnReturnsOnceItServes) {
  const TempDir folder;
  const int port = free_port();
  folder.write("config/sluice.conf", hello_on(port, "daemon on;"));
  const Outcome start = run_sluice({"-p", folder.path()});
  ASSERT_EQ(start.status, 0) << start.err;

  // The daemon is not this test's child, so nothing may leave the test before it is stopped.
  const pid_t daemon = std::stoi(folder.read("logs/sluice.pid"));
  EXPECT_NO_THROW(EXPECT_EQ(HttpClient{port}.get("/").body, "hello"));
  EXPECT_NO_THROW(EXPECT_EQ(run_sluice({"-p", folder.path(), "-s", "stop"}).status, 0));
  if (!eventually([&] { return !is_alive(daemon); })) {
    ADD_FAILURE() << "the daemon did not stop";
    ::kill(daemon, SIGKILL);
  }
}

}  // namespace
}  // namespace sluice::test
