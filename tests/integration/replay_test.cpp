// `sluice replay`, which tries limits on an access log.

#include <random>

#include "support/harness.hpp"
#include "support/json.hpp"

namespace sluice::test {
namespace {

const std::string zones = R"(
    map $status $failed { 401 1; default 0; }
    rate_limit_zone api key=$remote_addr rate=3/1m;
    rate_limit_zone logins key=$remote_addr rate=2/10m settle=$failed ban=1h;
    rate_limit_zone paid key=$consumer rate=1/day;
    rate_limit_zone slots key=all algorithm=concurrency max=1;
    limit_req_zone $binary_remote_addr zone=search:1m rate=1r/s;
    redis main { server unix:/nowhere; })";
const std::string routes = R"(
    location /api/ { rate_limit api slots; proxy_pass http://unix:/nowhere; }
    location /old/ { rewrite ^/old/(.*) /api/$1 last; }
    location = /login { rate_limit logins; proxy_pass http://unix:/nowhere; }
    location /paid { auth_consumer on; rate_limit paid; respond 200; }
    location /search { limit_req zone=search burst=1 nodelay; respond 200; })";

std::string line(int client, const std::string& time, const std::string& target, int status = 200) {
  return fmt::format(R"(192.0.2.{} - - [31/Jan/2030:{} +0100] "GET {} HTTP/1.1" {} 5 "-" "a \x22browser\x22")"
                     "\n",
                     client, time, target, status);
}

class Replay : public Test {
 protected:
  Replay() { folder.write("sluice.conf", replace_all(one_server(zones, routes).text, "@PORT@", "1")); }

  Outcome replay(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"replay", "-c", "sluice.conf"});
    return run_sluice(arguments, {.folder = folder.path()});
  }
  std::string report(const std::string& log) const {
    folder.write("log", log);
    const Outcome outcome = replay({"--json", "log"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  TempDir folder;
};

TEST_F(Replay, RoutesAndLimitsRunOnTheLogsClock) {
  const std::string log = repeat(line(1, "10:00:00", "/api/a"), 4) + line(1, "10:00:59", "/old/a") +
                          line(2, "10:00:59", "/api/a") + "no request\n" + line(1, "10:01:00", "/api/a") +
                          repeat(line(1, "10:02:00", "/search"), 5) + line(1, "10:02:00", "/");
  const std::string json = report(log);
  EXPECT_EQ(json_at(json, "/unreadable") + json_at(json, "/first_unreadable_line"), "17");
  EXPECT_EQ(json_at(json, "/zones/0/requests"), "7");
  EXPECT_EQ(
      json_at(json, "/zones/0/keys"),
      R"([{"first":"2030-01-31T09:00:00+00:00","key":"192.0.2.1","last":"2030-01-31T09:00:59+00:00","refused":2}])");
  EXPECT_EQ(json_at(json, "/zones/3/refused"), "3");
  EXPECT_THAT(replay({"log"}).out, AllOf(HasSubstr("Zone api would have refused 2 of 7 requests"),
                                         HasSubstr("Zone paid could not be judged: the log does not show $consumer"),
                                         HasSubstr("Zone slots could not be judged")));
  EXPECT_FALSE(file_exists(folder.path("data")));

  EXPECT_EQ(report("\xef\xbb\xbf" + replace_all(log, "\n", "\r\n\r\n")), json);
  ASSERT_EQ(run({"gzip", folder.path("log")}).status, 0);
  EXPECT_EQ(replay({"--json", "log.gz"}).out, json);
}

TEST_F(Replay, OnlyFailuresCountTowardsABan) {
  const std::string json =
      report(repeat(line(1, "10:00:00", "/login"), 9) + repeat(line(2, "10:00:00", "/login", 401), 3) +
             line(2, "10:59:00", "/login") + line(2, "11:00:01", "/login"));
  EXPECT_EQ(json_at(json, "/zones/1/refused") + json_at(json, "/zones/1/keys/0/key"), "2192.0.2.2");
}

TEST_F(Replay, AJsonLogMayShowAnIdentity) {
  std::string log;
  for (const char* time : {"2030-01-31T23:59:58Z", "2030-01-31T23:59:59.5Z", "2030-02-01T00:00:00Z"})
    log += fmt::format(R"({{"time":"{}","remote_addr":"::1","request":"GET /paid HTTP/2.0","consumer":"acme"}})"
                       "\n",
                       time);
  const std::string json = report(log);
  EXPECT_EQ(json_at(json, "/zones/2/refused") + json_at(json, "/zones/2/keys/0/key"), "1acme");
}

TEST_F(Replay, ItAgreesWithTheGatewayOnTheGatewaysOwnLog) {
  const Gateway gateway{"access_log stdout json; rate_limit_zone api key=$arg_k rate=3/1h store=local;",
                        "location / { rate_limit api; respond 200; }"};
  int refused = 0;
  std::minstd_rand random{3};
  for (int i = 0; i < 40; ++i) refused += gateway.get(fmt::format("/?k={}", random() % 8)).status == 429 ? 1 : 0;
  ASSERT_EQ(gateway.access_lines(40).size(), 40U);
  folder.write("log", gateway.access_log());
  EXPECT_EQ(json_at(gateway.control({"replay", "--json", folder.path("log")}).out, "/zones/0/refused"),
            std::to_string(refused));
}

TEST_F(Replay, DamagedLinesAreCountedAndBadFilesAreNamed) {
  std::minstd_rand random{5};
  std::string log = line(1, "10:00:00", "/");
  for (int i = 0; i < 5000; ++i) {
    std::string text = line(1, "10:00:00", "/api/a?b=%41");
    text.replace(random() % (text.size() - 4), random() % 3, random() % 4, "\"\\[]% :9{"[random() % 9]);
    log += text;
  }
  EXPECT_EQ(json_at(report(log), "/lines"), "5001");
  folder.write("other", "Jan 31 kernel: hello\n");
  for (const auto& [file, cause] : Headers{{"missing", "cannot open \"missing\""}, {"other", "combined format"}}) {
    const Outcome outcome = replay({file});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace sluice::test
