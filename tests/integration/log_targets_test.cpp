// Logs that are not one fixed file, and `stub_status`.

#include <sys/socket.h>
#include <sys/un.h>

#include "support/descriptor.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(Syslog, EachLineIsADatagramWithItsPriorityAndTag) {
  const TempDir folder;
  const Descriptor socket{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  sockaddr_un address{.sun_family = AF_UNIX};
  folder.path("log").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const auto next = [&socket] {
    std::array<char, 4096> text{};
    EXPECT_TRUE(eventually([&] { return ::recv(socket.get(), text.data(), text.size() - 1, 0) > 0; }));
    return std::string{text.data()};
  };

  const Gateway gateway{"log_format short $uri;", replace_all(R"(
      location /access { access_log syslog:server=unix:LOG,facility=local0,tag=shop,nohostname short; respond 200; }
      location /error  { error_log syslog:server=unix:LOG; root missing; })",
                                                              "LOG", folder.path("log"))};
  gateway.get("/access");
  EXPECT_THAT(next(), MatchesRegex("<134>[A-Z][a-z]{2} [ 0-9]{2} [0-9:]{8} shop: /access"));
  gateway.get("/error");
  EXPECT_THAT(next(), AllOf(StartsWith("<187>"), HasSubstr(" nginx: "), HasSubstr("GET /error")));
}

TEST(AccessLog, APathWithVariablesNeedsItsRootAndStaysInItsFolder) {
  Gateway gateway{"log_format short $uri;",
                  "root sites/$host; access_log logs/$host$arg_more.log short; location / { respond 200; }",
                  {.files = {{"sites/a.test/index.html", ""}}}};
  gateway.get("/invented", {{"Host", "b.test"}});
  gateway.get("/escape?more=/../../x", {{"Host", "a.test"}});
  gateway.get("/real", {{"Host", "a.test"}});
  ASSERT_EQ(gateway.stop(), 0);
  EXPECT_EQ(read_file(gateway.path("logs/a.test.log")), "/real\n");
  EXPECT_FALSE(file_exists(gateway.path("logs/b.test.log")));
  EXPECT_THAT(gateway.error_log(), HasSubstr("lead out of its folder"));
}

TEST(AccessLog, AGzippedLogCanBeUnpacked) {
  Gateway gateway{"log_format short $uri;", "access_log logs/a.gz short gzip flush=1h; location / { respond 200; }"};
  gateway.statuses("/a", 3);
  ASSERT_EQ(gateway.stop(), 0);
  EXPECT_EQ(run({"zcat", gateway.path("logs/a.gz")}).out, "/a\n/a\n/a\n");
}

TEST(StubStatus, CountsConnectionsByWhatTheyAreDoing) {
  const Gateway gateway{"", "location / { stub_status; }"};
  HttpClient idle = gateway.connect();
  idle.get("/");
  HttpClient unfinished = gateway.connect();
  unfinished.send("GET / HTTP/1.1\r\n");
  std::string text;
  EXPECT_TRUE(eventually([&] { return contains(text = gateway.get("/").body, "Reading: 1 Writing: 1 Waiting: 1 \n"); }))
      << text;
  EXPECT_THAT(text,
              MatchesRegex("Active connections: 3 \nserver accepts handled requests\n [0-9]+ [0-9]+ [0-9]+ \n.*"));
}

}  // namespace
}  // namespace sluice::test
