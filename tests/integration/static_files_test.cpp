// What the comparison with nginx leaves out: where Sluice is stricter, and what is too large for a table.

#include <sys/stat.h>

#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

namespace fs = std::filesystem;

const GatewayOptions site{
    .files = {{"www/page.txt", "public"}, {"secret.txt", "secret"}, {"www-private/key.txt", "secret"}}};

TEST(StaticFiles, NoPathOrVariableLeadsOutOfTheRoot) {
  Gateway gateway{"", R"(
      root www;
      location /slash    { alias www/; }
      location /bare     { alias www; }
      location /rewrite  { rewrite ^ /$arg_f break; }
      location /try      { try_files /$arg_f =404; }
      location /index/   { alias www/; index $arg_f; }
      location /variable { root www/$arg_f; try_files /secret.txt =404; }
      location ~ ^/glued(.*)$ { alias www$1; }
      location ~ ^/capture(.*)$ { alias www/$1; })",
                  site};
  for (const char* target :
       {"/slash/page.txt", "/bare/page.txt", "/rewrite?f=page.txt", "/try?f=page.txt", "/capturepage.txt"}) {
    EXPECT_EQ(gateway.get(target).body, "public") << target;
  }
  for (const char* target : {"/../secret.txt", "/%2e%2e%2fsecret.txt", "/..%5csecret.txt", "/slash../secret.txt",
                             "/slash%2e%2e/secret.txt", "/bare-private/key.txt", "/bare../secret.txt",
                             "/rewrite?f=../secret.txt", "/try?f=../secret.txt", "/index/?f=../secret.txt",
                             "/variable?f=..", "/capture../secret.txt", "/glued-private/key.txt", "/page.txt%00.gif"}) {
    EXPECT_THAT(gateway.get(target).status, AnyOf(400, 403, 404)) << target;
  }
}

TEST(StaticFiles, ALinkIsFollowedOnlyWhileItStaysInside) {
  Gateway gateway{"",
                  "root current; location /pick/ { alias www/$arg_d/; } location /any/ { alias current/; "
                  "disable_symlinks off; } location /none/ { alias "
                  "current/; disable_symlinks on; }",
                  site};
  fs::create_symlink("www", gateway.path("current"));
  fs::create_symlink(gateway.path("www/page.txt"), gateway.path("www/inside"));
  fs::create_symlink("../secret.txt", gateway.path("www/outside"));
  fs::create_symlink("../www-private", gateway.path("www/folder"));
  for (const char* target : {"/page.txt", "/inside", "/any/outside", "/none/page.txt"})
    EXPECT_EQ(gateway.get(target).status, 200) << target;
  for (const char* target : {"/outside", "/folder/key.txt", "/none/inside", "/pick/key.txt?d=folder"})
    EXPECT_TRUE(is_error(gateway.get(target), 403)) << target;
  EXPECT_TRUE(gateway.logs_error("disable_symlinks"));
}

TEST(StaticFiles, OnlyRegularFilesAreReadAndOnlyByGet) {
  Gateway gateway{"", "root www;", site};
  ASSERT_EQ(::mkfifo(gateway.path("www/pipe").c_str(), 0644), 0);
  EXPECT_EQ(gateway.get("/pipe").status, 404);
  EXPECT_EQ(gateway.get("/" + repeat("a", 5000)).status, 404);
  EXPECT_EQ(gateway.post("/page.txt", "x").header("Allow"), "GET, HEAD");
}

TEST(StaticFiles, MimeTypesFallsBackToTheSystemsTable) {
  Gateway gateway{"include mime.types; types { text/x-own svg; }",
                  "",
                  {.files = {{"html/a.css", ""}, {"html/a.woff2", ""}, {"html/a.svg", ""}}}};
  EXPECT_EQ(gateway.get("/a.css").header("Content-Type"), "text/css");
  EXPECT_EQ(gateway.get("/a.woff2").header("Content-Type"), "font/woff2");
  EXPECT_EQ(gateway.get("/a.svg").header("Content-Type"), "text/x-own");
}

TEST(StaticFiles, ALargeFileAndItsPartsArriveIntactInBoundedMemory) {
  const std::string content = noise(48 * MiB);
  Gateway gateway{"", ""};
  write_file(gateway.path("html/large"), content);
  const std::size_t before = gateway.process().rss();
  HttpClient client = gateway.connect();
  EXPECT_TRUE(client.get("/large").body == content);
  EXPECT_TRUE(client.get("/large", {{"Range", "bytes=100001-3000000"}}).body == content.substr(100'001, 2'900'000));
  const Response parts = client.get("/large", {{"Range", "bytes=0-99999, -5"}});
  const std::string boundary =
      parts.header("Content-Type").substr(std::string{"multipart/byteranges; boundary="}.size());
  const auto part = [&](std::size_t first, std::size_t size) {
    return fmt::format("\r\n--{}\r\nContent-Type: text/plain\r\nContent-Range: bytes {}-{}/{}\r\n\r\n{}", boundary,
                       first, first + size - 1, content.size(), content.substr(first, size));
  };
  EXPECT_TRUE(parts.body == part(0, 100'000) + part(content.size() - 5, 5) + "\r\n--" + boundary + "--\r\n");
  EXPECT_EQ(client.request({"HEAD", "/large", {{"Range", "bytes=0-,0-,0-"}}}).status, 200);
  EXPECT_LT(gateway.process().peak_rss(), before + 4 * MiB);
}

TEST(StaticFiles, AFileThatShrinksIsNeverMadeToLookWhole) {
  Gateway gateway{"", ""};
  write_file(gateway.path("html/large"), std::string(64 * MiB, 'x'));
  HttpClient client = gateway.connect();
  client.start({.target = "/large"});
  ASSERT_TRUE(client.readable(patience));
  fs::resize_file(gateway.path("html/large"), 10);
  EXPECT_THROW(client.read_response(), ConnectionClosed);
}

TEST(InternalRedirects, EachZoneOnTheWayIsChargedOnce) {
  Gateway gateway{"rate_limit_zone site key=a rate=5/1h store=local; rate_limit_zone app key=a rate=2/1h store=local;",
                  R"(
      root www;
      rate_limit site;
      error_page 429 /page.txt;
      location / { try_files $uri @app; }
      location @app { rate_limit site app; respond 200; })",
                  site};
  EXPECT_THAT(gateway.statuses("/route", 3), ElementsAre(200, 200, 429));
  EXPECT_THAT(gateway.statuses("/page.txt", 2), Each(200));
  const Response refusal = gateway.get("/page.txt");
  EXPECT_THAT(refusal, AllOf(Field(&Response::status, 429), Field(&Response::body, "public")));
  EXPECT_NE(refusal.header("Retry-After"), absent);
}

TEST(Maps, ReadTheBodyOnlyThroughTheirSourceAndSurviveACycle) {
  Gateway gateway{
      "map $plan $price { gold 9; } map $json_tier $plan { g gold; } map $b $a { default a$b; } map $a $b { default "
      "b$a; }",
      "location / { respond 200 $price; } location /cycle { respond 200 $a; }"};
  EXPECT_EQ(gateway.post("/", R"({"tier":"g"})", {{"Content-Type", "application/json"}}).body, "9");
  EXPECT_EQ(gateway.get("/cycle").body, "ab");
}

TEST(Routing, AMistakeIsRefusedWithItsCause) {
  const Gateway gateway{"", ""};
  const std::vector<std::array<std::string, 3>> mistakes{
      {"", "location / { try_files $uri @ap; } location @app { }", R"(did you mean "@app")"},
      {"", "error_page 404 @none;", R"(unknown location "@none")"},
      {"", "error_page 200 /x;", "300"},
      {"", "location / { if ($uri) { index a; } }", "not allowed in if"},
      {"", "if ($uri=1) { }", "needs spaces"},
      {"", "if $uri { }", "parentheses"},
      {"", "location / { root a; alias b; }", "cannot stand beside"},
      {"map $uri $a { x 1; X 2; }", "", "duplicate key"},
      {"map $uri $a { x 1 y 2; }", "", "missing"},
      {"map $uri $uri { }", "", "cannot be set"},
      {"split_clients $uri $a { 60% a; 50% b; }", "", "more than 100%"},
      {"split_clients $uri $a { 5 a; }", "", "a share"},
      {"upstream u { server 127.0.0.1 wieght=2; }", "", R"(did you mean "weight)"},
      {"upstream u { server 127.0.0.1 backup; }", "", "but backups"},
      {"", "listen 127.0.0.2:@PORT@ ssl;", "ssl_certificate"}};
  for (const auto& [http, server, cause] : mistakes) {
    gateway.write_config(one_server(http, server));
    EXPECT_THAT(gateway.control({"-t"}).err, AllOf(HasSubstr(cause), HasSubstr("sluice.conf:")));
  }
}

}  // namespace
}  // namespace sluice::test
