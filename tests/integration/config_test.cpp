// The configuration language, its errors and its secrets.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr auto secret = "hunter2-correct-horse";
const std::string secret_variable = std::string{"TEST_SECRET="} + secret;

Outcome check(std::string_view text, const char* flag = "-t") {
  const TempDir folder;
  folder.write("config/sluice.conf", text);
  return run_sluice({flag, "-p", folder.path()}, {.env = {secret_variable}});
}

// Each puts its text on line 2.
std::string in_main(std::string_view text) { return fmt::format("\n{}\n", text); }
std::string in_http(std::string_view text) { return fmt::format("http {{\n{}\n}}", text); }
std::string in_server(std::string_view text) { return fmt::format("http {{ server {{\n{}\n}} }}", text); }
std::string in_location(std::string_view text) { return in_server(fmt::format("location / {{ {} }}", text)); }
std::string zone(std::string_view options) { return in_http(fmt::format("rate_limit_zone z {};", options)); }

struct Mistake {
  std::string file;
  std::string named;  ///< What the message must hold beside the place.
};

void expect_errors_on_line_2(const std::vector<Mistake>& mistakes) {
  for (const auto& [file, named] : mistakes) {
    SCOPED_TRACE(file);
    const Outcome outcome = check(file);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("sluice.conf:2: "), HasSubstr(named)));
  }
}

TEST(Config, AMisspeltNameGetsTheNearestValidOne) {
  expect_errors_on_line_2({
      {in_location("proxy_pas http://a;"), R"(unknown directive "proxy_pas"; did you mean "proxy_pass"?)"},
      {in_main("worker_proceses 2;"), R"(did you mean "worker_processes"?)"},
      {in_http("upstream a { sever 127.0.0.1:1; }"), R"(did you mean "server"?)"},
      {in_http("redis a { server 127.0.0.1:1; pasword x; }"), R"(did you mean "password"?)"},
      {in_location("respond 200 $remote_adr;"), "remote_addr"},
      {in_http("rate_limit_zone visitor key=$uri rate=1/s; rate_limit vistor;"), R"(did you mean "visitor"?)"},
      {in_http("redis main { server 127.0.0.1:1; } redis_use mian; rate_limit_zone z key=a rate=1/s;"), "\"main\""},
      {in_http("log_format brief $uri; access_log a.log breif;"), "\"brief\""},
      {zone("key=$uri rate=1/s algin=clock"), "align"},
      {zone("key=$uri rate=1/s algorithm=fixed_widow"), "fixed_window"},
  });
}

TEST(Config, AMisplacedOrRepeatedDirectiveIsAnError) {
  expect_errors_on_line_2({
      {in_http("proxy_pass http://127.0.0.1:1;"), "proxy_pass"},
      {in_main("server { }"), "server"},
      {in_http("location / { }"), "location"},
      {in_location("listen 80;"), "listen"},
      {in_server("rate_limit_zone z key=$uri rate=1/s;"), "rate_limit_zone"},
      {in_http("keepalive_timeout 1s; keepalive_timeout 2s;"), "keepalive_timeout"},
      {in_server("location /twice { } location /twice { }"), "/twice"},
      {in_server("location /a { location /outside { } }"), "/outside"},
      {in_server("listen 127.0.0.1:1 default_server; } server { listen 127.0.0.1:1 default_server;"), "default"},
      {in_http("upstream twice { server 127.0.0.1:1; } upstream twice { server 127.0.0.1:2; }"), "twice"},
      {in_http("rate_limit_zone twice key=a rate=1/s; rate_limit_zone twice key=a rate=2/s;"), "twice"},
      {in_location("respond 200; proxy_pass http://127.0.0.1:1;"), "proxy_pass"},
  });
}

TEST(Config, ABadValueIsAnError) {
  expect_errors_on_line_2({
      {in_main("worker_processes many;"), "many"},
      {in_main("daemon maybe;"), "maybe"},
      {in_main("error_log stderr loud;"), "loud"},
      {in_main("include missing.conf;"), "missing.conf"},
      {in_http("keepalive_timeout soon;"), "soon"},
      {in_http("seckill_order_timeout soon;"), "soon"},
      {in_http("shortlink_ttl soon;"), "soon"},
      {in_http("client_max_body_size 10x;"), "10x"},
      {in_http("client_max_body_size 99999999999999999999g;"), "9999g"},
      {in_http("client_max_body_size;"), "client_max_body_size"},
      {in_http("client_max_body_size 1m 2m;"), "client_max_body_size"},
      {in_http("upstream hollow { }"), "hollow"},
      {in_server("listen 70000;"), "70000"},
      {in_server("location /;"), "location"},
      {in_server("location ~ (open { }"), "(open"},
      {in_server("location ~ ^/a { proxy_pass http://127.0.0.1:1/part; }"), "proxy_pass"},
      {in_location("proxy_pass ftp://127.0.0.1;"), "ftp"},
      {in_location("allow 10.0.0.0/33;"), "10.0.0.0/33"},
      {in_location("respond 1000;"), "1000"},
      {in_location("rewrite ^ /a sideways;"), "sideways"},
      {in_location("set plain 1;"), "plain"},
      {in_location("respond 200 ${env:TEST_NOT_SET};"), "TEST_NOT_SET"},
      {in_location("respond 200 ${file:missing.txt};"), "missing.txt"},
      {zone("key=$uri"), "rate"},
      {zone("rate=1/s"), "key"},
      {zone("key=$uri rate=10"), "10"},
      {zone("key=$uri rate=10/0s"), "10/0s"},
      {zone("key=$uri rate=-1/s"), "-1"},
      {zone("key=$uri rate=1/s on_error=panic"), "panic"},
  });
}

TEST(Config, BrokenSyntaxIsAnErrorWithAPlace) {
  for (const char* text : {"http {", "}", "http { } }", "daemon off", "pid \"open;", "pid 'a'b;", ";", "{ }",
                           "http { keepalive_timeout 5s }", "pid ${env:A;", "include sluice.conf;"}) {
    const Outcome outcome = check(text);
    EXPECT_EQ(outcome.status, 1) << text;
    EXPECT_THAT(outcome.err, HasSubstr("sluice.conf:1: ")) << text;
  }
}

TEST(Config, EndlessNestingIsAnErrorAndNotACrash) {
  EXPECT_EQ(check(in_server(repeat("location / {", 100'000) + repeat("}", 100'000))).status, 1);
}

TEST(Config, AnErrorNamesTheIncludedFileAndCountsEveryLine) {
  const TempDir folder;
  folder.write("config/sluice.conf", in_http("include part.conf;"));
  folder.write("config/part.conf", "# comment\r\nlog_format a 'one\ntwo';\n\nnonsense;\n");
  const Outcome outcome = run_sluice({"-p", folder.path()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("part.conf:5: "));
}

TEST(Config, IncludesAreGlobbedInOrderFromTheFilesFolder) {
  Gateway gateway{"include none/*.conf;",
                  "include routes/*.conf;",
                  {.files = {{"config/routes/20.conf", "location ~ ^/a { respond 200 second; }"},
                             {"config/routes/10.conf", "location ~ ^/ab { include reply.conf; }"},
                             {"config/reply.conf", "respond 200 first;"}}}};
  EXPECT_EQ(gateway.get("/ab").body, "first");
  EXPECT_EQ(gateway.get("/a").body, "second");
}

TEST(Config, TuningDirectivesOfNginxAreAccepted) {
  const Outcome outcome = check(R"(load_module modules/none.so;
                                   worker_processes auto;
                                   events { worker_connections 1024; use epoll; }
                                   http { sendfile on; tcp_nopush on; })");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(Config, SettingsAreInheritedWhereverTheyStandInTheBlock) {
  Gateway gateway{WholeFile{R"(http {
    server {
      location /outer { respond 200 a; location /outer/inner { respond 200 b; } default_type text/outer; }
      location / { respond 200 c; }
      listen 127.0.0.1:@PORT@;
    }
    default_type text/http;
  })"}};
  EXPECT_EQ(gateway.get("/").header("Content-Type"), "text/http");
  EXPECT_EQ(gateway.get("/outer/inner").header("Content-Type"), "text/outer");
}

TEST(Config, AReturnThatSkipsALimitIsWarnedOf) {
  const auto with = [](const char* handler) {
    return check(fmt::format(
        "http {{ rate_limit_zone z key=$uri rate=1/s; server {{ rate_limit z;\nlocation / {{ {} 200; }} }} }}",
        handler));
  };
  const Outcome skipping = with("return");
  EXPECT_EQ(skipping.status, 0);
  EXPECT_THAT(skipping.err, AllOf(HasSubstr("sluice.conf:2"), HasSubstr("respond")));
  EXPECT_THAT(with("respond").err, Not(HasSubstr("sluice.conf:2")));
  EXPECT_EQ(check(in_server("deny all; location / { allow all; return 200; }"), "-tq").err, "");
}

TEST(Config, EnvironmentAndFilesAreExpandedAsPlainText) {
  Gateway gateway{
      "",
      R"(location /env { respond 200 "<${env:TEST_VALUE}>"; } location /file { respond 200 ${file:word}; })",
      {.files = {{"word", "from a file\n"}}, .process = {.env = {"TEST_VALUE=a b; } \"$uri\" #"}}}};
  EXPECT_EQ(gateway.get("/env").body, "<a b; } \"$uri\" #>");
  EXPECT_EQ(gateway.get("/file").body, "from a file");
}

TEST(Config, TheDumpShowsNoSecret) {
  const TempDir vault;
  vault.write("password", secret);
  const Outcome outcome = check(in_http(fmt::format(R"(redis a {{ server 127.0.0.1:1; password ${{env:TEST_SECRET}}; }}
                                                       redis b {{ server 127.0.0.1:1; password ${{file:{}}}; }})",
                                                    vault.path("password"))),
                                "-T");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("${env:TEST_SECRET}"));
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr(secret)));
}

TEST(Config, AnErrorShowsNoSecret) {
  for (const std::string& file :
       {in_http("keepalive_timeout ${env:TEST_SECRET};"), in_http("rate_limit ${env:TEST_SECRET};"),
        in_http("include ${env:TEST_SECRET};"), in_server("location ~ (${env:TEST_SECRET} { }"),
        in_location("proxy_pass ftp://${env:TEST_SECRET};"), zone("key=a rate=${env:TEST_SECRET}")}) {
    const Outcome outcome = check(file);
    EXPECT_EQ(outcome.status, 1) << file;
    EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr(secret)));
  }
}

TEST(Config, ARefusedLoginShowsNoSecret) {
  const RedisServer redis{{"--requirepass", "another"}};
  Gateway gateway{
      redis.block("password ${env:TEST_SECRET};") + "rate_limit_zone z key=a rate=1/s on_error=deny;",
      "location / { rate_limit z; respond 200; } location /health { health; } location /metrics { metrics; }",
      {.main = "error_log stderr debug;", .process = {.env = {secret_variable}}}};
  std::string shown;
  for (const char* target : {"/", "/health", "/metrics"}) shown += serialize(gateway.get(target));
  shown += gateway.reload("keepalive_timeout ${env:TEST_SECRET};", "").err;
  EXPECT_EQ(gateway.stop(), 0);
  EXPECT_THAT(gateway.error_log(), HasSubstr("WRONGPASS"));
  EXPECT_THAT(shown + gateway.error_log() + gateway.access_log(), Not(HasSubstr(secret)));
}

TEST(Config, TheDemoAdmitsTenOfFifteen) {
  std::string text = read_file(source_path("config/sluice.conf"));
  ASSERT_THAT(text, AllOf(HasSubstr("8080"), HasSubstr("9000")));
  text = replace_all(replace_all(text, "8080", "@PORT@"), "9000", std::to_string(free_port()));
  Gateway gateway{WholeFile{text}};
  EXPECT_THAT(gateway.statuses("/api", 10), Each(200));
  for (int i = 0; i < 5; ++i) {
    const Response refusal = gateway.get("/api");
    EXPECT_TRUE(is_error(refusal, 429));
    EXPECT_THAT(refusal.header("Retry-After"), MatchesRegex("[1-9][0-9]*"));
  }
}

}  // namespace
}  // namespace sluice::test
