// The access log and the error log.

#include <fcntl.h>

#include <array>
#include <cstdio>

#include "support/harness.hpp"
#include "support/json.hpp"

namespace sluice::test {
namespace {

constexpr auto hello = "location / { respond 200 hello; } location /metrics { metrics; }";

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("pipe2");
    reader = Descriptor{ends[0]};
    writer = Descriptor{ends[1]};
    ::fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  }

  std::string drain() const {
    std::string text;
    std::array<char, 65536> buffer;
    for (ssize_t size = 0; (size = ::read(reader.get(), buffer.data(), buffer.size())) > 0;) {
      text.append(buffer.data(), size);
    }
    return text;
  }

  Descriptor reader;
  Descriptor writer;
};

std::string log_as(std::string_view format) {
  return fmt::format("log_format test {}; access_log /dev/stdout test;", format);
}

bool file_gets(const std::string& path, std::string_view part) {
  return eventually([&] { return contains(read_file(path), part); });
}

TEST(Logging, TheDefaultIsCombinedOnStandardOutput) {
  Gateway gateway{"", hello};
  gateway.get("/a?b=c", {{"Referer", "http://from.test/"}, {"User-Agent", "agent/1"}});
  gateway.request({.method = "HEAD"});
  const std::string start = R"(127\.0\.0\.1 - - \[[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}:[0-9:]{8} [-+][0-9]{4}\] )";
  EXPECT_THAT(gateway.access_lines(2),
              ElementsAre(MatchesRegex(start + R"("GET /a\?b=c HTTP/1\.1" 200 5 "http://from\.test/" "agent/1")"),
                          MatchesRegex(start + R"("HEAD / HTTP/1\.1" 200 0 "-" "-")")));
}

TEST(Logging, AFailedConnectionHasNoConnectTime) {
  const Gateway gateway{log_as("$upstream_connect_time"),
                        fmt::format("location / {{ proxy_pass http://127.0.0.1:{}; }}", free_port())};
  EXPECT_EQ(gateway.get("/").status, 502);
  EXPECT_THAT(gateway.access_lines(1), ElementsAre("-"));
}

TEST(Logging, EveryOutcomeIsLoggedOnce) {
  Gateway gateway{log_as("$status"), fmt::format(R"(location /ok {{ respond 200; }}
                                                    location /rewritten {{ rewrite ^ /ok last; }}
                                                    location /denied {{ deny all; }}
                                                    location /closed {{ return 444; }}
                                                    location /down {{ proxy_pass http://127.0.0.1:{}; }})",
                                                 free_port())};
  for (const char* target : {"/rewritten", "/denied", "/unrouted", "/down", "/.."}) gateway.get(target);
  EXPECT_THROW(gateway.get("/closed"), ConnectionClosed);
  gateway.request({.method = "not a method"});
  gateway.access_lines(7);
  EXPECT_EQ(gateway.stop(), 0);
  EXPECT_THAT(lines(gateway.access_log()), UnorderedElementsAre("200", "403", "404", "502", "400", "444", "400"));
}

TEST(Logging, AFormatCanDescribeTheUpstreamAndTheTimes) {
  Backend backend{replies({201, {{"X-Note", "noted"}}, "12345"})};
  Gateway gateway{backend.upstream() + log_as(R"('$upstream_addr $upstream_status $upstream_http_x_note $arg_none '
                                                 '$body_bytes_sent $request_length $request_time '
                                                 '$upstream_response_time $msec $time_iso8601')"),
                  proxy_all};
  const Request request{"POST", "/", {}, "body"};
  gateway.request(request);
  const std::string times = R"(( [0-9]+\.[0-9]{3}){3} [-0-9]{10}T[0-9:]{8}[-+][0-9:]{5})";
  EXPECT_THAT(gateway.access_lines(1), ElementsAre(MatchesRegex(fmt::format("{} 201 noted - 5 {}{}", backend.address(),
                                                                            serialize(request).size(), times))));
}

TEST(Logging, ValuesAreEscapedSoThatALineIsOneLine) {
  Gateway gateway{log_as("'$uri $http_x_a'"), hello};
  gateway.get("/a%0d%0ab%1b", {{"X-A", "\"\\\xc3\xa9"}});
  EXPECT_THAT(gateway.access_lines(1), ElementsAre(R"(/a\x0D\x0Ab\x1B \x22\x5C\xC3\xA9)"));
}

TEST(Logging, JsonEscapingGivesValidJson) {
  Gateway gateway{log_as(R"(escape=json '{"uri":"$uri","a":"$http_x_a","none":"$arg_none","status":$status}')"), hello};
  gateway.get("/a%0d%0ab%01", {{"X-A", "\"\\\t\xc3\xa9"}});
  const std::string line = gateway.access_lines(1).at(0);
  EXPECT_EQ(json_at(line, "/uri"), "/a\r\nb\x01");
  EXPECT_EQ(json_at(line, "/a"), "\"\\\t\xc3\xa9");
  EXPECT_EQ(json_at(line, "/none"), "");
  EXPECT_EQ(json_at(line, "/status"), "200");
}

TEST(Logging, ARequestCannotForgeALineInTheErrorLog) {
  Gateway gateway{"", "location / { proxy_pass http://127.0.0.1:$arg_port; }", {.main = "error_log stderr debug;"}};
  gateway.get(fmt::format("/a%0aforged?port={}", free_port()));
  EXPECT_EQ(gateway.stop(), 0);
  EXPECT_THAT(lines(gateway.error_log()), Each(Not(StartsWith("forged"))));
}

TEST(Logging, EachLevelMayChooseItsOwnLogsOrNone) {
  Gateway gateway{"log_format brief $uri; access_log deep/er/all.log brief;", R"(
      location /inherits { respond 200; }
      location /off { access_log off; respond 200; }
      location /own { access_log logs/one.log brief; access_log logs/two.log brief; respond 200; })"};
  for (const char* target : {"/off", "/own", "/inherits"}) gateway.get(target);
  EXPECT_EQ(gateway.stop(), 0);
  EXPECT_EQ(read_file(gateway.path("deep/er/all.log")), "/inherits\n");
  EXPECT_EQ(read_file(gateway.path("logs/one.log")), "/own\n");
  EXPECT_EQ(read_file(gateway.path("logs/two.log")), "/own\n");
  EXPECT_EQ(gateway.access_log(), "");
}

TEST(Logging, TheErrorLogKeepsToItsLevel) {
  Gateway gateway{"",
                  fmt::format("location / {{ proxy_pass http://127.0.0.1:{}; }}", free_port()),
                  {.main = "error_log logs/error.log error;", .logs_ready = false}};
  EXPECT_EQ(gateway.get("/").status, 502);
  EXPECT_TRUE(file_gets(gateway.path("logs/error.log"), "refused"));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr("ready")));
}

TEST(Logging, NoLineIsLostOrTornWhenItStops) {
  for (const int signal : {SIGTERM, SIGINT}) {
    Gateway gateway{log_as("$uri"), hello, {.main = "worker_processes 2;"}};
    const std::string target = "/" + repeat("x", 200);
    in_parallel(4, [&](int) {
      HttpClient client = gateway.connect();
      for (int i = 0; i < 250; ++i) client.get(target);
    });
    EXPECT_EQ(gateway.stop(signal), 0);
    EXPECT_TRUE(gateway.access_log() == repeat(target + "\n", 1000)) << lines(gateway.access_log()).size() << " lines";
  }
}

TEST(Logging, Usr1AndTheReopenCommandFollowARotation) {
  Gateway gateway{"access_log logs/access.log;", hello, {.main = "error_log logs/error.log notice;"}};
  const std::string access = gateway.path("logs/access.log");
  const std::string errors = gateway.path("logs/error.log");
  for (const bool by_signal : {true, false}) {
    for (const auto& log : {access, errors}) ASSERT_EQ(std::rename(log.c_str(), (log + ".1").c_str()), 0);
    if (by_signal) {
      gateway.process().signal(SIGUSR1);
    } else {
      EXPECT_EQ(gateway.control({"-s", "reopen"}).status, 0);
    }
    ASSERT_TRUE(eventually([&] { return file_exists(access) && file_exists(errors); }));
    EXPECT_TRUE(eventually([&] { return gateway.get("/after").status == 200 && !read_file(access).empty(); }));
  }
}

TEST(Logging, AnAccessLogThatNobodyReadsDropsLinesAndBlocksNothing) {
  const Pipe pipe;
  Gateway gateway{log_as("$uri") + "keepalive_requests 100000;", hello, {.process = {.out = pipe.writer.get()}}};
  HttpClient client = gateway.connect();
  const std::string target = "/" + std::string(7000, 'x');
  for (int sent = 0; gateway.metric("sluice_log_lines_dropped_total") == 0; sent += 200) {
    ASSERT_LT(sent, 20'000) << "the queue has no bound";
    for (int i = 0; i < 200; ++i) ASSERT_EQ(client.get(target).status, 200);
  }
  EXPECT_TRUE(eventually([&] { return client.get("/again").status == 200 && contains(pipe.drain(), "/again"); }));
}

TEST(Logging, PipesThatNobodyReadsHoldUpNeitherRequestsNorTheExit) {
  const Pipe pipe;
  Gateway gateway{"",
                  fmt::format("location / {{ proxy_pass http://127.0.0.1:{}; }}", free_port()),
                  {.logs_ready = false, .process = {.out = pipe.writer.get(), .err = pipe.writer.get()}}};
  EXPECT_THAT(gateway.statuses("/" + std::string(2000, 'x'), 200), Each(502));
  EXPECT_EQ(gateway.stop(), 0);
}

TEST(Logging, AReaderThatLeavesDoesNoHarm) {
  Pipe pipe;
  Gateway gateway{"", hello, {.process = {.out = pipe.writer.get()}}};
  pipe.reader.close();
  EXPECT_THAT(gateway.statuses("/", 20), Each(200));
  EXPECT_EQ(gateway.stop(), 0);
}

TEST(Logging, EveryReplyOfTheGatewaysOwnHasAReason) {
  Backend backend{replies({404})};
  Gateway gateway{backend.upstream() + "access_log stdout json; rate_limit_zone z key=a rate=1/1h store=local;",
                  R"(
      location /return  { return 200; }
      location /respond { rate_limit z; respond 200; }
      location /rewrite { rewrite ^ /a redirect; }
      location /denied  { deny all; error_page 403 /page; }
      location /proxy/  { proxy_pass http://backend; })",
                  {.files = {{"html/page", ""}}}};
  const std::vector<std::pair<std::string, std::string>> reasons{
      {"/return", "return"},        {"/respond", "respond"}, {"/respond", "rate_limited"}, {"/rewrite", "rewrite"},
      {"/denied", "forbidden"},     {"/page", "file"},       {"/none\"", "not_found"},     {"/%", "bad_request"},
      {"/proxy", "trailing_slash"}, {"/proxy/", ""}};
  for (const auto& [target, reason] : reasons) gateway.get(target);
  const std::vector<std::string> logged = gateway.access_lines(reasons.size());
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    EXPECT_EQ(json_at(logged[i], "/uri"), reasons[i].first);
    EXPECT_EQ(json_at(logged[i], "/reason"), reasons[i].second);
  }
}

TEST(Logging, OneIdJoinsTheClientTheBackendAndBothLogs) {
  Backend backend{[](Call& call) { call.close(); }};
  Gateway gateway{backend.upstream() +
                      "access_log stdout json; add_header X-Request-Id $request_id always; proxy_set_header "
                      "X-Request-Id $request_id;",
                  proxy_all};
  const std::string id = gateway.get("/").header("X-Request-Id");
  EXPECT_THAT(id, MatchesRegex("[0-9a-f]{32}"));
  EXPECT_EQ(backend.last_request().header("X-Request-Id"), id);
  EXPECT_EQ(json_at(gateway.access_lines(1).at(0), "/request_id"), id);
  EXPECT_TRUE(gateway.logs_error("request_id: " + id));
}

}  // namespace
}  // namespace sluice::test
