// Reloads and new binaries under load, and what systemd is told.

#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <filesystem>

#include "support/harness.hpp"
#include "support/load.hpp"

namespace sluice::test {
namespace {

constexpr auto counting = "access_log off; rate_limit_zone z key=$uri rate=1000000/1h on_error=deny;";
const std::string counted =
    "location / { rate_limit z; respond 200 $rate_limit_used; } location /pid { return 200 $pid; } "
    "location /health { health; } location /slow { proxy_pass http://backend; }";

/// The process that has replaced a gateway. It is no child of the test, so it is stopped by its id.
class Successor {
 public:
  Successor(const Gateway& gateway, pid_t predecessor) {
    ::kill(predecessor, SIGUSR2);
    if (!eventually([&] { return (pid = std::stoi(read_file(gateway.path("logs/sluice.pid")))) != predecessor; }))
      throw std::runtime_error{"no new process took over"};
  }
  Successor(const Successor&) = delete;
  ~Successor() {
    if (is_alive(pid)) ::kill(pid, SIGINT);
    EXPECT_TRUE(eventually([this] { return !is_alive(pid); }));
  }

  pid_t pid = 0;
};

class NotifySocket {
 public:
  NotifySocket() {
    sockaddr_un address{.sun_family = AF_UNIX};
    folder_.path("notify").copy(address.sun_path, sizeof address.sun_path - 1);
    if (::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) throw_errno("bind");
  }

  GatewayOptions options() const {
    return {.process = {.env = {"NOTIFY_SOCKET=" + folder_.path("notify"), "WATCHDOG_USEC=200000"}}};
  }

  /// Waits for a message that starts so, passing over others.
  bool hears(std::string_view start, Duration timeout = patience) {
    return eventually(
        [&] {
          std::array<char, 256> message{};
          while (::recv(socket_.get(), message.data(), message.size(), MSG_DONTWAIT) > 0) {
            if (std::string_view{message.data(), message.size()}.starts_with(start)) return true;
          }
          return false;
        },
        timeout);
  }

 private:
  TempDir folder_;
  Descriptor socket_{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

TEST(ReloadUnderLoad, AHundredFailNoRequestAndLeaveNoMemoryBehind) {
  Backend backend;
  Authority authority;
  const std::string tls = authority.issue("localhost").directives();
  // Every kind of per-configuration state changes each time.
  const auto http = [&](int n) {
    return fmt::format(R"(access_log off; include mime.types; {} ssl_session_timeout {}s; map $uri $m {{ ~^/{} 1; }}
                          rate_limit_zone z key=$uri rate={}/1h on_error=deny;
                          upstream backend {{ server {}; keepalive {}; }})",
                       tls, n + 1, n, 1'000'000 + n, backend.address(), 16 + n / 10);
  };
  const std::string server = "location / { rate_limit z; respond 200; } location /1 { proxy_pass http://backend; }";
  Gateway gateway{http(0), server, {.main = "worker_processes 2;"}};
  Load kept{{gateway.port()}, {.request = [](int n) { return Request{.target = fmt::format("/{}", n % 2)}; }}};
  Load fresh{{gateway.port()}, {.clients = 2, .keep_alive = false}};
  std::size_t settled = 0;
  for (int n = 1; n <= 120; ++n) {
    ASSERT_EQ(gateway.reload(http(n), server).status, 0);
    ASSERT_TRUE(kept.advances(8) && fresh.advances(2));
    if (n == 20) settled = gateway.process().rss();
  }
  EXPECT_THAT(kept.stop(), ElementsAre(Key(200)));
  EXPECT_THAT(fresh.stop(), ElementsAre(Key(200)));
  EXPECT_LT(gateway.process().rss(), settled + 2 * MiB);
}

TEST(ReloadUnderLoad, ListenersComeAndGoAndARequestOnOneThatGoesFinishes) {
  Backend backend{held};
  const int extra = free_port();
  Gateway gateway{backend.upstream(), proxy_all};
  ASSERT_EQ(gateway.reload(backend.upstream(), fmt::format("listen 127.0.0.1:{}; {}", extra, proxy_all)).status, 0);
  HttpClient client{extra};
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  ASSERT_EQ(gateway.reload(backend.upstream(), proxy_all).status, 0);
  EXPECT_FALSE(is_listening(extra));
  backend.release();
  EXPECT_EQ(client.read_response().status, 200);
}

TEST(ReloadUnderLoad, FewerWorkersCloseNoConnection) {
  Gateway gateway{"", "return 200;", {.main = "worker_processes 3; worker_shutdown_timeout 100ms;"}};
  std::vector<HttpClient> clients;
  for (int i = 0; i < 6; ++i) ASSERT_EQ(clients.emplace_back(gateway.port()).get("/").status, 200);
  ASSERT_EQ(gateway.reload(one_server("", "return 201;", "worker_shutdown_timeout 100ms;")).status, 0);
  EXPECT_TRUE(throughout(
      1500ms, [&] { return std::ranges::none_of(clients, [](HttpClient& client) { return client.readable(); }); }));
  for (HttpClient& client : clients) EXPECT_EQ(client.get("/").status, 201);
}

TEST(Upgrade, UnderLoadRefusesNothingCutsNothingAndKeepsThePrivateRedis) {
  Backend backend{held};
  Gateway gateway{backend.upstream() + counting, counted + "listen unix:web.sock;", {.main = "worker_processes 2;"}};
  const pid_t redis = gateway.process().children().at(0);
  Load kept{{gateway.port()}};
  Load fresh{{gateway.port()}, {.keep_alive = false}};
  Load health{{gateway.port()}, {.clients = 1, .request = [](int) { return Request{.target = "/health"}; }}};
  HttpClient slow = gateway.connect();
  slow.start({.target = "/slow"});
  ASSERT_TRUE(backend.receives(1) && kept.advances());
  {
    const Successor second{gateway, gateway.process().pid()};
    ASSERT_TRUE(gateway.logs_error("has taken over") && kept.advances() && fresh.advances());
    const Successor third{gateway, second.pid};
    backend.release();
    EXPECT_EQ(slow.read_response().body, "/slow");
    EXPECT_EQ(gateway.wait(), 0);
    ASSERT_TRUE(eventually([&] { return !is_alive(second.pid); }) && kept.advances());

    std::map<int, int> one = kept.stop();
    std::map<int, int> other = fresh.stop();
    for (const auto& statuses : {one, other, health.stop()}) EXPECT_THAT(statuses, ElementsAre(Key(200)));
    EXPECT_EQ(gateway.get("/").body, std::to_string(one[200] + other[200] + 1));
    EXPECT_TRUE(is_alive(redis));
    EXPECT_EQ(run({"curl", "-s", "--unix-socket", gateway.path("web.sock"), "http://a/pid"}).out,
              std::to_string(third.pid));
    EXPECT_EQ(gateway.control({"-s", "reload"}).status, 0);
  }
  EXPECT_FALSE(is_alive(redis));
  EXPECT_FALSE(file_exists(gateway.path("logs/sluice.pid")));
}

TEST(Upgrade, ASuccessorLooksAfterTheRedisThatItWasGiven) {
  Backend backend;
  Gateway gateway{backend.upstream() + counting, counted};
  EXPECT_EQ(gateway.get("/kept").body, "1");
  const pid_t redis = gateway.process().children().at(0);
  const Successor successor{gateway, gateway.process().pid()};
  EXPECT_EQ(gateway.wait(), 0);
  ::kill(redis, SIGKILL);
  ASSERT_TRUE(eventually([&] { return !is_alive(redis) && gateway.get("/probe").status == 200; }));
  EXPECT_EQ(gateway.get("/kept").body, "2");
}

TEST(Upgrade, OneThatFailsLeavesTheOldProcessServing) {
  Backend backend;
  Gateway gateway{backend.upstream() + counting, counted};
  const std::string pid = std::to_string(gateway.process().pid());
  std::size_t failures = 0;
  // One fails as it loads, and the other after it has taken the sockets.
  for (const std::string& fault : {std::string{"nonsense;"}, "listen " + backend.address() + ";"}) {
    gateway.write_config(one_server(backend.upstream() + counting, counted + fault));
    gateway.process().signal(SIGUSR2);
    ++failures;
    ASSERT_TRUE(eventually([&] { return occurrences(gateway.error_log(), "was not replaced") == failures; }));
    EXPECT_EQ(gateway.get("/").body, std::to_string(failures));
    EXPECT_EQ(read_file(gateway.path("logs/sluice.pid")), pid + "\n");
    EXPECT_EQ(gateway.control({"-s", "reopen"}).status, 0);
  }
}

// The record stays while Redis loads, however long that takes. If it outlived the load, a torn write would stop Redis.
TEST(Upgrade, TheRecordOfACleanStopGoesOnceAPrivateRedisThatWasLoadingAnswers) {
  Backend backend;
  Gateway gateway{backend.upstream() + counting, counted};
  const std::string record = gateway.path("data/appendonlydir/clean-stop");
  write_file(record, "appendonly.aof.1.incr.aof 0\n");
  const Successor successor{gateway, gateway.process().pid()};
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(record); }));
  EXPECT_EQ(gateway.process().wait(), 0);
}

TEST(Systemd, IsToldOfEachChangeOfState) {
  NotifySocket systemd;
  Gateway gateway{"", "return 200;", systemd.options()};
  EXPECT_TRUE(systemd.hears("READY=1") && systemd.hears("WATCHDOG=1"));
  for (const char* server : {"return 201;", "nonsense;"}) {
    gateway.write_config(one_server("", server));
    gateway.process().signal(SIGHUP);
    EXPECT_TRUE(systemd.hears("RELOADING=1\nMONOTONIC_USEC=") && systemd.hears("READY=1"));
  }
  gateway.write_config(one_server("", "return 200;"));
  const Successor successor{gateway, gateway.process().pid()};
  EXPECT_TRUE(systemd.hears(fmt::format("MAINPID={}", successor.pid)));
  EXPECT_EQ(gateway.wait(), 0);
  EXPECT_FALSE(systemd.hears("STOPPING=1", 200ms));
  EXPECT_TRUE(systemd.hears("WATCHDOG=1"));
  ::kill(successor.pid, SIGTERM);
  EXPECT_TRUE(systemd.hears("STOPPING=1"));
}

// Otherwise systemd would not wait for it at the next stop, and would kill it and its Redis at once.
TEST(Systemd, ASuccessorIsNoChildOfTheProcessThatItReplaces) {
  Backend backend{held};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  const Successor successor{gateway, gateway.process().pid()};
  EXPECT_THAT(gateway.process().children(), IsEmpty());
  backend.release();
  EXPECT_EQ(client.read_response().status, 200);
  EXPECT_EQ(gateway.wait(), 0);
}

TEST(Systemd, TheWatchdogIsFedWithoutRedisButNotWithAStuckWorker) {
  NotifySocket systemd;
  RedisServer redis;
  Gateway gateway{redis.block() + counting, "location / { rate_limit z; respond 200; }", systemd.options()};
  redis.freeze();
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(systemd.hears("WATCHDOG=1"));
  pid_t worker = 0;
  for (const auto& task : std::filesystem::directory_iterator{fmt::format("/proc/{}/task", gateway.process().pid())}) {
    if (read_file(task.path() / "comm") == "sluice-worker\n") worker = std::stoi(task.path().filename());
  }
  // Tracing stops one thread, which no signal can.
  if (::ptrace(PTRACE_SEIZE, worker, nullptr, nullptr) != 0) GTEST_SKIP() << "this machine does not allow ptrace";
  ::ptrace(PTRACE_INTERRUPT, worker, nullptr, nullptr);
  ::waitpid(worker, nullptr, __WALL);
  EXPECT_TRUE(eventually([&] { return !systemd.hears("WATCHDOG=1", 600ms); }));
  ::ptrace(PTRACE_DETACH, worker, nullptr, nullptr);
  EXPECT_TRUE(systemd.hears("WATCHDOG=1"));
}

}  // namespace
}  // namespace sluice::test
