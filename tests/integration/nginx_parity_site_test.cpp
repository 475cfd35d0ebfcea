// Sluice and nginx must give the same answers: maps, conditions, error pages, files and balancing.

#include <fcntl.h>
#include <sys/stat.h>

#include <deque>

#include "support/harness.hpp"
#include "support/nginx.hpp"
#include "support/parity.hpp"

namespace sluice::test {
namespace {

constexpr auto modified = "Sun, 09 Sep 2001 01:46:40 GMT";

class SiteParity : public Test {
 protected:
  SiteParity() {
    for (const char* name :
         {"index.html", "app.js", "style.CSS", "notes", "a b.txt", "docs/index.htm", "docs/guide.txt", "empty/.keep",
          "errors/404.html", "errors/50x.txt", "assets/logo.gif", "digits.txt"}) {
      site.write(name, name == std::string{"digits.txt"} ? "0123456789" : fmt::format("this is {}", name));
      const timespec times[] = {{1'000'000'000}, {1'000'000'000}};
      ::utimensat(AT_FDCWD, site.path(name).c_str(), times, 0);
    }
    site.write("nothing.txt", "");
  }

  void expect_same(const std::string& config, const std::vector<Row>& rows) const {
    expect_same_answers(replace_all(config, "@SITE@", site.path()), rows);
  }

  TempDir site;
};

TEST_F(SiteParity, Maps) {
  std::vector<Row> rows;
  for (const char* key : {"", "one", "ONE", "default", "v12", "V7", "x-name", "other", "a%20b"})
    rows.push_back({200, fmt::format("/?k={}", key)});
  for (const char* host : {"example.com", "a.example.com", "a.b.example.com", "b.example.com", "mail.test", "shop.org",
                           "x.shop.org", "else"}) {
    rows.push_back({200, "/host", {{"Host", host}}});
  }
  rows.push_back({200, "/once?k=one"});
  rows.push_back({200, "/item/42?k=plain"});
  expect_same(R"conf(
    map $chained $last { first "it was $chained"; }
    map $arg_k $chained { default none; "" empty; one first; \default literal; ~^v(\d+)$ "version $1"; ~*^v any;
                          ~^x-(?<rest>.+) $rest; ~^plain plain; }
    map $host $site { hostnames; default 0; example.com 1; *.example.com 2; *.b.example.com 3; mail.* 4; .shop.org 5; }
    server {
      listen 127.0.0.1:@PORT@;
      location /     { return 200 "$chained/$last/$rest"; }
      location /host { return 200 $site; }
      location /once { set $before $chained; set $args k=v1; return 200 "$before $chained"; }
      location ~ ^/item/(\d+) { return 200 "$chained $1"; }
    })conf",
              rows);
}

TEST_F(SiteParity, SplitClients) {
  std::vector<Row> rows;
  rows.reserve(60);
  for (int i = 0; i < 60; ++i) rows.push_back({200, fmt::format("/?u={}", i * i * i * 37)});
  expect_same(R"conf(
    split_clients "${arg_u}" $group { 10% canary; 0.5% tiny; 33.33% third; * rest; }
    split_clients "salt${arg_u}" $half { 50% on; }
    server { listen 127.0.0.1:@PORT@; return 200 "$group $half"; })conf",
              rows);
}

TEST_F(SiteParity, Conditions) {
  expect_same(R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      root @SITE@;
      if ($http_x_block) { return 403; }
      if ($host = old.test) { return 301 https://new.test$request_uri; }
      location /truth { if ($arg_a) { return 200 yes; } return 200 no; }
      location /equal { set $r a; if ( $arg_a = "x y" ) { set $r b; } if ($arg_a != $arg_b) { set $r "${r}c"; }
                        if ($arg_a = "") { set $r "${r}e"; } return 200 $r; }
      location /match { if ($arg_a ~ "^(\d+)-(?<word>\w+)$") { return 200 "$1 $word"; }
                        if ($arg_a ~* ^abc) { rewrite ^ /truth?a=1? last; }
                        if ($arg_a !~ z) { return 200 "no z"; }
                        return 200 z; }
      location /stop  { if ($arg_a) { break; } return 200 "not stopped"; proxy_pass http://backend; }
      location /      { if (-f $request_filename) { return 200 file; }
                        if (-d $document_root$uri) { return 200 folder; }
                        if (!-e $request_filename) { return 200 "missing $request_filename"; } }
    })conf",
              {{403, "/", {{"X-Block", "1"}}},
               {301, "/a?b", {{"Host", "old.test"}}},
               {200, "/truth?a=1"},
               {200, "/truth?a=0"},
               {200, "/truth?a=00"},
               {200, "/truth"},
               {200, "/equal?a=1&b=1"},
               {200, "/equal?a=1&b=2"},
               {200, "/equal"},
               {200, "/match?a=12-ab"},
               {200, "/match?a=ABC"},
               {200, "/match?a=q"},
               {200, "/match?a=z"},
               {200, "/stop?a=1"},
               {200, "/stop"},
               {200, "/notes"},
               {200, "/docs"},
               {200, "/none"}});
}

TEST_F(SiteParity, Files) {
  expect_same(R"conf(
    types { text/html html htm; text/plain txt; application/javascript js; text/css css; image/gif gif; }
    server {
      listen 127.0.0.1:@PORT@;
      root @SITE@/;
      index none.html index.html index.htm;
      location /img/      { alias @SITE@/assets/; expires max; }
      location /pics      { alias @SITE@/assets; expires epoch; etag off; }
      location = /one.txt { alias @SITE@/notes; }
      location ~ ^/g/(.+)$ { alias @SITE@/docs/$1.txt; default_type text/x-guide; }
      location /docs/     { charset utf-8; }
      location = /app.js  { charset utf-8; add_header X-File $request_filename; }
      location /empty/    { index /notes; }
      location /typeless/ { alias @SITE@/; types {} default_type application/octet-stream; }
      location /say       { charset utf-8; return 200 said; }
    })conf",
              {{200, "/"},
               {200, "/?q=1"},
               {200, "/index.html", {}, "HEAD"},
               {200, "/app.js"},
               {200, "/style.CSS"},
               {200, "/notes"},
               {200, "/a%20b.txt"},
               {200, "/nothing.txt"},
               {404, "/missing"},
               {404, "/missing/"},
               {404, "/notes/"},
               {404, "/notes/x"},
               {301, "/docs?x=1"},
               {200, "/docs/"},
               {200, "/docs/guide.txt"},
               {200, "/docs/../notes"},
               {403, "/assets/"},
               {200, "/empty/"},
               {200, "/img/logo.gif"},
               {403, "/img/"},
               {200, "/pics/logo.gif"},
               {301, "/pics"},
               {200, "/one.txt"},
               {200, "/g/guide"},
               {404, "/g/none"},
               {200, "/typeless/app.js"},
               {200, "/say"},
               {200, "/say.css"},
               {200, "/say.html"},
               {400, "/../notes"},
               {400, "/%2e%2e/notes"},
               {400, "/notes%00"}});
}

TEST_F(SiteParity, ConditionalAndRangeRequests) {
  const std::string etag = R"("3b9aca00-a")";
  const auto row = [](int status, Headers headers) { return Row{status, "/digits.txt", std::move(headers)}; };
  expect_same("server { listen 127.0.0.1:@PORT@; root @SITE@; location /notes { if_modified_since before; } }",
              {row(304, {{"If-None-Match", etag}}),
               row(304, {{"If-None-Match", "\"x\", W/" + etag}}),
               row(304, {{"If-None-Match", "*"}}),
               row(200, {{"If-None-Match", "\"x\""}}),
               row(304, {{"If-Modified-Since", modified}}),
               row(304, {{"If-Modified-Since", "Sunday, 09-Sep-01 01:46:40 GMT"}}),
               row(304, {{"If-Modified-Since", "Sun Sep  9 01:46:40 2001"}}),
               row(200, {{"If-Modified-Since", "Mon, 10 Sep 2001 00:00:00 GMT"}}),
               row(200, {{"If-Modified-Since", "soon"}}),
               {304, "/notes", {{"If-Modified-Since", "Mon, 10 Sep 2001 00:00:00 GMT"}}},
               row(200, {{"If-Modified-Since", modified}, {"If-None-Match", "\"x\""}}),
               row(200, {{"If-Match", etag}}),
               row(412, {{"If-Match", "W/" + etag}}),
               row(412, {{"If-Unmodified-Since", "Sat, 08 Sep 2001 00:00:00 GMT"}}),
               row(206, {{"Range", "bytes=2-4"}}),
               row(206, {{"Range", "bytes=7-"}}),
               row(206, {{"Range", "bytes=-3"}}),
               row(206, {{"Range", "bytes=-30"}}),
               row(206, {{"Range", "bytes=8-99"}}),
               row(206, {{"Range", "bytes=20-,0-0"}}),
               row(416, {{"Range", "bytes=10-"}}),
               row(416, {{"Range", "bytes=5-2"}}),
               row(416, {{"Range", "bytes=a-b"}}),
               row(200, {{"Range", "lines=1-2"}}),
               row(206, {{"Range", "bytes=0-1"}, {"If-Range", etag}}),
               row(206, {{"Range", "bytes=0-1"}, {"If-Range", modified}}),
               row(200, {{"Range", "bytes=0-1"}, {"If-Range", "\"x\""}}),
               {206, "/digits.txt", {{"Range", "bytes=2-4"}}, "HEAD"}});
}

TEST_F(SiteParity, TryFilesAndNamedLocations) {
  expect_same(R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      root @SITE@;
      index index.htm;
      set $count "${count}+";
      location /        { try_files $uri $uri.txt $uri/ /index.html; }
      location /assets/ { try_files $uri =410; }
      location /api/    { try_files $uri @app; }
      location /php/    { try_files $uri /front?path=$uri&$args; }
      location /lost/   { try_files $uri /front; }
      location /manual/ { alias @SITE@/docs/; try_files $uri $uri.txt =404; }
      location ~ ^/ra/(.*)$ { alias @SITE@/$1; }
      location ~ ^/rc/(.*)$ { alias @SITE@/; try_files $1 =404; }
      location /download { proxy_pass http://backend; }
      location /kept/   { internal; alias @SITE@/; expires $arg_e; }
      location /check   { try_files /notes =404; proxy_pass http://backend; }
      location /loop    { try_files /none /loop; }
      location = /front { internal; return 200 "$uri $args $request_uri $count"; }
      location @app     { proxy_pass http://backend; }
    })conf",
              {{200, "/notes"},
               {200, "/digits"},
               {200, "/docs/"},
               {301, "/docs"},
               {200, "/any/route?x=1"},
               {410, "/assets/none"},
               {200, "/assets/logo.gif"},
               {200, "/api/a%2Fb?x=1"},
               {200, "/api/order", {}, "POST", "payload"},
               {200, "/php/a?x=1"},
               {200, "/lost/a?x=1"},
               {200, "/manual/guide"},
               {404, "/manual/none"},
               {200, "/check?x=1"},
               {500, "/loop"},
               {200, "/ra/docs/"},
               {200, "/rc/notes"},
               {404, "/rc/none"},
               {200,
                "/download",
                {{"X-Reply", "X-Accel-Redirect=/kept/a%20b.txt?e=max"},
                 {"X-Reply", "Content-Disposition=attachment"},
                 {"X-Reply", "X-Other=1"}},
                "POST",
                "x"},
               {404, "/download", {{"X-Reply", "X-Accel-Redirect=/kept/../notes"}}},
               {404, "/front"}});
}

TEST_F(SiteParity, ErrorPages) {
  const std::string dead = fmt::format("upstream dead {{ server 127.0.0.1:{}; }}", free_port());
  expect_same(dead + R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      root @SITE@;
      error_page 404 /errors/404.html;
      error_page 500 502 413 /errors/50x.txt;
      location /errors/   { internal; }
      location /text      { return 404 "its own text"; }
      location /bare      { return 404; }
      location /ok        { error_page 404 =200 /notes; }
      location /theirs    { error_page 404 = /app; }
      location /mine      { error_page 404 /app; }
      location /away      { error_page 404 http://elsewhere.test/$arg_to; }
      location /moved     { error_page 404 =301 http://elsewhere.test/; }
      location /twice     { error_page 404 /also-missing; }
      location /own       { error_page 403 /notes; }
      location /denied    { error_page 403 @why; deny all; }
      location /dead      { proxy_pass http://dead; }
      location /fallback  { error_page 502 = @app; proxy_pass http://dead; }
      location /small     { client_max_body_size 4; proxy_pass http://backend; }
      location /app       { proxy_pass http://backend; }
      location /intercept { proxy_intercept_errors on; proxy_pass http://backend; }
      location @app       { proxy_pass http://backend; }
      location @why       { return 200 "no entry to $uri"; }
    })conf",
              {{404, "/missing"},
               {404, "/missing", {{"Range", "bytes=0-1"}, {"If-Modified-Since", modified}}},
               {404, "/missing", {}, "HEAD"},
               {404, "/missing", {}, "POST", "x"},
               {404, "/errors/50x.txt"},
               {404, "/text"},
               {404, "/bare"},
               {200, "/ok"},
               {201, "/theirs?x=1", {{"X-Status", "201"}}},
               {404, "/mine"},
               {302, "/away?to=a"},
               {301, "/moved"},
               {404, "/twice"},
               {404, "/own"},
               {403, "/denied"},
               {502, "/dead"},
               {200, "/fallback?x=1", {}, "POST", std::string(50'000, 'x')},
               {413, "/small", {}, "POST", "too long"},
               {404, "/app", {{"X-Status", "404"}}},
               {404, "/intercept", {{"X-Status", "404"}}},
               {403, "/intercept", {{"X-Status", "403"}}}});
}

TEST(BalancingParity, EachRequestGoesWhereNginxSendsIt) {
  std::deque<Backend> backends;
  std::string servers;
  for (const char* options : {"weight=3", "", "weight=2", "down"}) {
    const Backend& backend = backends.emplace_back(replies({.body = std::to_string(backends.size())}));
    servers += fmt::format("server {} {};", backend.address(), options);
  }
  for (const char* method : {"", "least_conn;", "ip_hash;", "hash $arg_k;", "hash $arg_k consistent;"}) {
    const std::string http =
        fmt::format("upstream backend {{ {} {} }} set_real_ip_from 127.0.0.1; server {{ listen 127.0.0.1:@PORT@; {} }}",
                    method, servers, proxy_all);
    const Nginx nginx{http};
    const Gateway gateway{WholeFile{"http { " + http + " }"}};
    const auto choices = [](const HttpServer& server) {
      std::string chosen;
      for (int i = 0; i < 60; ++i)
        chosen += server.get(fmt::format("/?k=key{}", i), {{"X-Real-IP", fmt::format("10.{}.{}.1", i, i * 3)}}).body;
      return chosen;
    };
    const std::string expected = choices(nginx);
    EXPECT_THAT(expected, AllOf(HasSubstr("0"), HasSubstr("1"), HasSubstr("2"), Not(HasSubstr("3"))));
    EXPECT_EQ(choices(gateway), expected) << method;
  }
}

}  // namespace
}  // namespace sluice::test
