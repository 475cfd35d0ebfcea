// The Redis client and the private server, seen through a rate limit.

#include <sys/socket.h>

#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

/// Each path has a budget of 100. A reply's body is what is left of it, and any failure of Redis is a 503.
constexpr auto zone = "rate_limit_zone z key=$uri rate=100/1h on_error=deny;";
constexpr auto counted = "location / { rate_limit z; respond 200 $rate_limit_remaining; } location /health { health; }";

std::string block_at(std::string_view address, std::string_view timeout = "10s") {
  return fmt::format("redis main {{ server {}; timeout {}; }}", address, timeout);
}

bool recovers(const Gateway& gateway) {
  int attempt = 0;
  return eventually([&] { return gateway.get(fmt::format("/probe/{}", ++attempt)).status == 200; });
}

TEST(Redis, LogsInWithAPassword) {
  const RedisServer redis{{"--requirepass", "two words"}};
  Gateway gateway{redis.block("password 'two words';") + zone, counted};
  EXPECT_EQ(gateway.get("/").body, "99");
}

TEST(Redis, LogsInAsAnAclUserWhoOwnsOnlyThePrefix) {
  const RedisServer redis{{"--requirepass", "root"}};
  redis.command({"ACL", "SETUSER", "gateway", "on", ">secret", "~shop:*", "&shop:*", "+@all", "-@dangerous"});
  Gateway gateway{redis.block("user gateway; password secret; prefix shop:;") + zone, counted};
  EXPECT_EQ(gateway.get("/").body, "99");
  EXPECT_THAT(redis.keys(), AllOf(Not(IsEmpty()), Each(StartsWith("shop:"))));
}

TEST(Redis, ARefusedLoginRunsNothingAndIsTriedAgain) {
  // The default user is open, so a command sent behind the failed login would run.
  const RedisServer redis;
  Gateway gateway{redis.block("user gateway; password secret;") + zone, counted};
  EXPECT_TRUE(is_error(gateway.get("/"), 503));
  EXPECT_TRUE(gateway.logs_error("WRONGPASS"));
  EXPECT_THAT(redis.keys(), IsEmpty());
  redis.command({"ACL", "SETUSER", "gateway", "on", ">secret", "~*", "&*", "+@all"});
  EXPECT_TRUE(recovers(gateway));
}

TEST(Redis, AMissingDatabaseNeverFallsBackToTheFirst) {
  const RedisServer redis;
  Gateway gateway{redis.block("database 99;") + zone, counted};
  EXPECT_TRUE(is_error(gateway.get("/"), 503));
  EXPECT_THAT(redis.keys(), IsEmpty());
}

TEST(Redis, IsReachedByUnixSocketOrByName) {
  const RedisServer redis;
  Gateway by_socket{block_at("unix:" + redis.socket_path()) + zone, counted};
  Gateway by_name{block_at(fmt::format("localhost:{}", redis.port())) + zone, counted};
  EXPECT_EQ(by_socket.get("/").body, "99");
  EXPECT_EQ(by_name.get("/").body, "98");
}

TEST(Redis, ManyRequestsShareThePoolAndEachGetsItsOwnReply) {
  const RedisServer redis;
  Gateway gateway{redis.block("connections 3;") + zone, counted, {.main = "worker_processes 2;"}};
  in_parallel(24, [&](int index) {
    HttpClient client = gateway.connect();
    for (int left = 99; left >= 0; --left) ASSERT_EQ(client.get(fmt::format("/{}", index)).body, std::to_string(left));
  });
  const std::size_t connections = lines(redis.command({"CLIENT", "LIST"}).text).size() - 1;
  // Beside its pool, each worker may keep one connection for checks or subscriptions.
  EXPECT_THAT(connections, AllOf(Ge(2U), Le(8U)));
}

TEST(Redis, OnErrorChoosesWhatAnOutageMeans) {
  Gateway gateway{block_at(fmt::format("127.0.0.1:{}", free_port())) + R"(
                      rate_limit_zone local key=a rate=2/1h;
                      rate_limit_zone allow key=a rate=2/1h on_error=allow;
                      rate_limit_zone deny key=a rate=2/1h on_error=deny;)",
                  R"(location /local { rate_limit local; respond 200; }
                     location /allow { rate_limit allow; respond 200; }
                     location /deny { rate_limit deny; respond 200; })"};
  EXPECT_THAT(gateway.statuses("/local", 4), ElementsAre(200, 200, 429, 429));
  EXPECT_THAT(gateway.statuses("/allow", 4), Each(200));
  EXPECT_TRUE(is_error(gateway.get("/deny"), 503));
}

TEST(Redis, TheLocalFallbackIsOneCountForAllWorkers) {
  Gateway gateway{block_at(fmt::format("127.0.0.1:{}", free_port())) + "rate_limit_zone z key=a rate=5/1h;",
                  counted,
                  {.main = "worker_processes 4;"}};
  EXPECT_THAT(gateway.statuses("/", 40), AllOf(Contains(200).Times(5), Contains(429).Times(35)));
}

TEST(Redis, MayStartAfterTheGateway) {
  RedisServer redis;
  redis.kill();
  Gateway gateway{redis.block() + zone, counted};
  EXPECT_EQ(gateway.get("/").status, 503);
  redis.start();
  EXPECT_TRUE(recovers(gateway));
}

TEST(Redis, AfterARestartTheLoginDatabaseAndScriptAreRestored) {
  RedisServer redis{{"--requirepass", "secret"}};
  Gateway gateway{redis.block("password secret; database 3;") + zone, counted};
  EXPECT_EQ(gateway.get("/").body, "99");
  redis.restart();
  ASSERT_TRUE(recovers(gateway));
  EXPECT_THAT(redis.keys(3), Not(IsEmpty()));
  EXPECT_THAT(redis.keys(0), IsEmpty());
}

TEST(Redis, ACallThatTimedOutIsNeitherResentNorAnsweredToAnother) {
  RedisServer redis;
  Gateway gateway{redis.block("timeout 1s;") + zone, counted};
  ASSERT_TRUE(recovers(gateway));
  ASSERT_THAT(gateway.statuses("/heavy", 50), Each(200));

  redis.freeze();
  EXPECT_TRUE(is_error(gateway.get("/heavy"), 503));
  // Redis wakes with the late reply to give, just as another client waits for one.
  HttpClient other = gateway.connect();
  other.start({.target = "/fresh"});
  other.readable(100ms);
  redis.thaw();
  const Response response = other.read_response();
  EXPECT_TRUE(response.body == "99" || is_error(response, 503)) << response.body;

  ASSERT_TRUE(recovers(gateway));
  EXPECT_EQ(gateway.get("/another").body, "99");
  EXPECT_THAT(gateway.get("/heavy").body, AnyOf("48", "49"));
}

TEST(Redis, AFrozenServerHoldsUpOnlyTheRequestsThatNeedIt) {
  RedisServer redis;
  Gateway gateway{redis.block() + zone, std::string{counted} + "location /free { respond 200; }"};
  EXPECT_EQ(gateway.get("/").body, "99");
  redis.freeze();
  HttpClient waiting = gateway.connect();
  HttpClient leaving = gateway.connect();
  leaving.start({.target = "/left"});
  waiting.start({});
  EXPECT_THAT(gateway.statuses("/free", 5), Each(200));
  leaving.reset();
  EXPECT_THAT(gateway.statuses("/free", 5), Each(200));
  EXPECT_FALSE(waiting.readable());
  redis.thaw();
  EXPECT_EQ(waiting.read_response().body, "98");
}

TEST(Redis, AFrozenServerUnderLoadCostsBoundedMemory) {
  RedisServer redis;
  Gateway gateway{redis.block("timeout 100ms;") + zone + "access_log off;", counted};
  ASSERT_TRUE(recovers(gateway));
  const std::size_t before = gateway.process().rss();
  redis.freeze();
  const std::string stem = "/" + repeat("k", 4000);
  in_parallel(100, [&](int index) {
    HttpClient client = gateway.connect();
    for (int i = 0; i < 50; ++i) ASSERT_EQ(client.get(fmt::format("{}/{}/{}", stem, index, i)).status, 503);
  });
  EXPECT_LT(gateway.process().rss(), before + 12 * MiB);
  redis.thaw();
  EXPECT_TRUE(recovers(gateway));
}

TEST(Redis, ErrorRepliesAreAnOutageThatEnds) {
  using Command = std::vector<std::string>;
  const std::string nowhere = std::to_string(free_port());
  const std::vector<std::pair<Command, Command>> faults{
      {{"CONFIG", "SET", "maxmemory", "1"}, {"CONFIG", "SET", "maxmemory", "0"}},
      {{"CONFIG", "SET", "min-replicas-to-write", "1"}, {"CONFIG", "SET", "min-replicas-to-write", "0"}},
      {{"REPLICAOF", "127.0.0.1", nowhere}, {"REPLICAOF", "NO", "ONE"}},
  };
  for (const auto& [fault, cure] : faults) {
    SCOPED_TRACE(PrintToString(fault));
    const RedisServer redis;
    Gateway gateway{redis.block() + zone, counted};
    EXPECT_EQ(gateway.get("/").body, "99");
    redis.command(fault);
    EXPECT_TRUE(is_error(gateway.get("/"), 503));
    redis.command(cure);
    ASSERT_TRUE(recovers(gateway));
    EXPECT_EQ(gateway.get("/").body, "98");
  }
}

TEST(Redis, AServerThatTalksNonsenseIsAnOutageAndNotACrash) {
  const std::vector<std::string> greetings{
      "HTTP/1.1 400 Bad Request\r\n\r\n",
      repeat("+OK\r\n", 100),
      repeat("*0\r\n", 100),
      repeat("$-1\r\n", 100),
      repeat("*1\r\n", 20) + ":1\r\n",
      "*2000000000\r\n",
      "$2000000000\r\n" + std::string(128 * MiB, 'x'),
  };
  for (const std::string& greeting : greetings) {
    SCOPED_TRACE(PrintToString(greeting.substr(0, 30)));
    const int port = free_port();
    const Descriptor listener = bind_socket("127.0.0.1", port);
    ASSERT_EQ(::listen(listener.get(), 16), 0);
    Gateway gateway{block_at(fmt::format("127.0.0.1:{}", port), "1s") + zone, counted};
    in_parallel(2, [&](int role) {
      if (role == 0) {
        EXPECT_NO_THROW(EXPECT_TRUE(is_error(gateway.get("/"), 503)));
        ::shutdown(listener.get(), SHUT_RDWR);
      } else if (Descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
        Connection connection{std::move(socket)};
        connection.read_some();
        connection.try_send(greeting);
      }
    });
    EXPECT_LT(gateway.process().peak_rss(), 100 * MiB);
  }
}

/// The gateway's one child.
pid_t private_redis(Gateway& gateway) {
  std::vector<pid_t> children;
  if (!eventually([&] { return (children = gateway.process().children()).size() == 1; })) {
    throw std::runtime_error{fmt::format("the gateway has {} children", children.size())};
  }
  return children.front();
}

/// Whether one of the process's sockets is in the kernel's TCP tables.
bool has_tcp_socket(pid_t pid) {
  const std::string tables = read_file("/proc/net/tcp") + read_file("/proc/net/tcp6");
  for (const auto& entry : std::filesystem::directory_iterator{fmt::format("/proc/{}/fd", pid)}) {
    std::error_code gone;
    const std::string link = std::filesystem::read_symlink(entry, gone);
    if (link.starts_with("socket:[") && contains(tables, fmt::format(" {} ", std::stoul(link.substr(8))))) return true;
  }
  return false;
}

TEST(PrivateRedis, ServesTheFirstRequestAndHoldsNoTcpSocket) {
  Gateway gateway{zone, counted};
  EXPECT_EQ(gateway.get("/").body, "99");
  EXPECT_EQ(gateway.get("/health").json("/data/redis/private/status"), "up");
  EXPECT_TRUE(has_tcp_socket(gateway.process().pid()));
  EXPECT_FALSE(has_tcp_socket(private_redis(gateway)));
  EXPECT_FALSE(std::filesystem::is_empty(gateway.path("data")));
}

TEST(PrivateRedis, IsNotStartedUnlessNeeded) {
  const RedisServer redis;
  Gateway without_limits{"", "location / { respond 200; }"};
  Gateway with_a_block{redis.block() + zone, counted};
  for (Gateway* gateway : {&without_limits, &with_a_block}) {
    EXPECT_EQ(gateway->get("/").status, 200);
    EXPECT_THAT(gateway->process().children(), IsEmpty());
  }
}

TEST(PrivateRedis, IsStartedByAReloadAndKeptByTheNext) {
  Gateway gateway{"", "location / { respond 200; }"};
  ASSERT_EQ(gateway.reload(zone, counted).status, 0);
  EXPECT_EQ(gateway.get("/").body, "99");
  const pid_t first = private_redis(gateway);
  ASSERT_EQ(gateway.reload(zone, counted).status, 0);
  EXPECT_EQ(gateway.get("/").body, "98");
  EXPECT_EQ(private_redis(gateway), first);
}

TEST(PrivateRedis, IsRestartedWithItsCountsIfItDies) {
  Gateway gateway{zone, counted};
  EXPECT_EQ(gateway.get("/").body, "99");
  const pid_t first = private_redis(gateway);
  ::kill(first, SIGKILL);
  ASSERT_TRUE(eventually([&] { return !is_alive(first); }));
  ASSERT_TRUE(recovers(gateway));
  EXPECT_EQ(gateway.get("/").body, "98");
  EXPECT_FALSE(has_tcp_socket(private_redis(gateway))) << "it inherited the gateway's listener";
}

TEST(PrivateRedis, StopsWithTheGatewayAndKeepsItsCounts) {
  Gateway gateway{zone, counted};
  int left = 100;
  for (const int signal : {SIGTERM, SIGINT}) {
    EXPECT_EQ(gateway.get("/").body, std::to_string(--left));
    const pid_t redis = private_redis(gateway);
    EXPECT_EQ(gateway.stop(signal), 0);
    EXPECT_FALSE(is_alive(redis));
    gateway.start();
  }
  EXPECT_EQ(gateway.get("/").body, "97");
}

TEST(PrivateRedis, IsNoOrphanAfterKill9) {
  Gateway gateway{zone, counted};
  EXPECT_EQ(gateway.get("/").body, "99");
  const pid_t redis = private_redis(gateway);
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  if (!eventually([&] { return !is_alive(redis); })) {
    ::kill(redis, SIGKILL);
    FAIL() << "redis-server outlived the gateway";
  }
  gateway.start();
  EXPECT_EQ(gateway.get("/").body, "98");
}

TEST(PrivateRedis, WorksUnderAPrefixTooLongForASocketAddress) {
  Gateway gateway{zone, counted, {.prefix = repeat("a long name ", 12) + "end"}};
  ASSERT_GT(gateway.prefix().size(), 107U);
  EXPECT_EQ(gateway.get("/").body, "99");
  ASSERT_EQ(gateway.reload(zone, counted).status, 0);
  EXPECT_EQ(gateway.get("/").body, "98");
}

TEST(PrivateRedis, EachPrefixHasItsOwn) {
  Gateway first{zone, counted};
  Gateway second{zone, counted};
  EXPECT_EQ(first.get("/").body, "99");
  EXPECT_EQ(second.get("/").body, "99");
}

TEST(PrivateRedis, AMissingProgramIsReportedAtStart) {
  const TempDir folder;
  folder.write("config/sluice.conf",
               replace_all(one_server(zone, counted).text, "@PORT@", std::to_string(free_port())));
  Process sluice{{sluice_binary(), "-p", folder.path()}, {.env = {"PATH=" + folder.path()}}};
  EXPECT_TRUE(eventually([&] { return contains(sluice.err(), "redis-server"); })) << sluice.err();
}

}  // namespace
}  // namespace sluice::test
