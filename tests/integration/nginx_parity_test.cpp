// Sluice and nginx must give the same answers: locations, rewriting, variables, proxying and access.

#include "support/harness.hpp"
#include "support/parity.hpp"

namespace sluice::test {
namespace {

TEST(NginxParity, Locations) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      location /             { return 200 "root $uri"; }
      location = /           { return 200 "exact root"; }
      location = /exact      { return 200 "exact"; }
      location /exact        { return 200 "prefix exact"; }
      location /docs/        { return 200 "docs"; }
      location /docs/api/    { return 200 "docs api"; }
      location ^~ /static/   { return 200 "static"; }
      location /static/open/ { return 200 "static open"; }
      location ~ \.php$      { return 200 "php"; }
      location ~ ^/docs/.*\.(php|txt)$ { return 200 "second regex $1"; }
      location ~* \.PDF$     { return 200 "pdf"; }
      location ~ "^/code/([\w-]{3,6})$" { return 200 "code $1"; }
      location ~ ^/user/(?<name>[a-z]+)/(\d+)$ { return 200 "$name $1 $2"; }
      location "/with space" { return 200 "space"; }
      location /outer/ {
        location /outer/inner/ { return 200 "inner"; }
        location = /outer/one  { return 200 "inner exact"; }
        location ~ \.php$      { return 200 "inner php"; }
        return 200 "outer";
      }
      location /private/ { internal; return 200 "private $uri"; }
      location /enter    { rewrite ^ /private/x last; }
      location @named    { return 200 "named"; }
      location /empty    { }
    })conf";
  const std::vector<Row> rows{
      {200, "/"},
      {200, "/?q=1"},
      {200, "/other"},
      {200, "/exact"},
      {200, "/exact/"},
      {200, "/exactly"},
      {200, "/EXACT"},
      {200, "/docs"},
      {200, "/docs/"},
      {200, "/docs/api"},
      {200, "/docs/api/v1"},
      {200, "/docs/a.php"},
      {200, "/docs/a.txt"},
      {200, "/a.PHP"},
      {200, "/a?x=.php"},
      {200, "/static/a.php"},
      {200, "/static/open/a"},
      {200, "/static/open/a.php"},
      {200, "/a.pdf"},
      {200, "/a.PdF"},
      {200, "/code/ab"},
      {200, "/code/a-b_c"},
      {200, "/code/abcdefg"},
      {200, "/user/ann/42"},
      {200, "/with%20space"},
      {200, "/outer/x"},
      {200, "/outer/inner/x"},
      {200, "/outer/one"},
      {200, "/outer/x.php"},
      {200, "/outer/inner/x.php"},
      {200, "/outer/x.pdf"},
      {404, "/private/x"},
      {200, "/enter"},
      {200, "/@named"},
      {404, "/empty"},
      {200, "/exact", {}, "HEAD"},
      {200, "/exact", {}, "POST", "body"},
      {200, "/exact", {}, "DELETE"},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, PathNormalisation) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      location /         { return 200 "root [$uri] [$args] [$request_uri]"; }
      location /admin/   { return 200 "admin [$uri]"; }
      location /private/ { internal; return 200 "private"; }
    })conf";
  const std::vector<Row> rows{
      {200, "//admin///x"},
      {200, "/./admin/./x"},
      {200, "/a/../admin/x"},
      {200, "/admin/../a"},
      {200, "/admin/x/.."},
      {200, "/admin/."},
      {200, "/admin/..."},
      {200, "/admin/..x/.y"},
      {200, "/%61dmin/x"},
      {200, "/admin%2Fx"},
      {200, "/a/%2e%2E/admin/x"},
      {200, "/a%2f..%2fadmin/x"},
      {404, "/a/..//%70rivate/x"},
      {200, "/a%252Fb"},
      {200, "/a%3Fb?c"},
      {200, "/a%23b"},
      {200, "/a+b?c+d"},
      {200, "/a;b=c"},
      {200, "/a?"},
      {200, "/a?b?c"},
      {200, "/a?x=/../y"},
      {200, "/a?ids[]=1&ids[]=2"},
      {200, "/a|b?c|d"},
      {200, "/{a}?b={c}"},
      {200, "/caf\xc3\xa9?q=\xe4\xba\xa7"},
      {200, "/caf%C3%A9"},
      {200, "/a?off=50%"},
      {200, "/a?q=%zz"},
      {400, "/.."},
      {400, "/a/../../b"},
      {400, "/%2e%2e/a"},
      {400, "/a%00b"},
      {400, "/a%zz"},
      {400, "/a%"},
      {200, "http://localhost/admin/x?y"},
      {200, "http://localhost"},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, UnmergedSlashes) {
  constexpr auto config = R"conf(
    merge_slashes off;
    server {
      listen 127.0.0.1:@PORT@;
      location /       { return 200 "root [$uri]"; }
      location /admin/ { return 200 "admin [$uri]"; }
    })conf";
  expect_same_answers(config, {{200, "/admin//x"}, {200, "//admin/x"}, {200, "/a//../admin/"}});
}

TEST(NginxParity, VirtualServers) {
  constexpr auto config = R"conf(
    server { listen 127.0.0.1:@PORT@; server_name first.test; return 200 "first $host $server_name"; }
    server { listen 127.0.0.1:@PORT@ default_server; server_name _; return 200 "default $host $server_name"; }
    server { listen 127.0.0.1:@PORT@; server_name ~^www\.; return 200 "regex www"; }
    server { listen 127.0.0.1:@PORT@; server_name www.*; return 200 "trailing"; }
    server { listen 127.0.0.1:@PORT@; server_name *.shop.test; return 200 "leading $server_name"; }
    server { listen 127.0.0.1:@PORT@; server_name *.eu.shop.test; return 200 "longer leading"; }
    server { listen 127.0.0.1:@PORT@; server_name pay.shop.test Alias.Test; return 200 "exact $host $server_name"; }
    server { listen 127.0.0.1:@PORT@; server_name .both.test; return 200 "both $host"; }
    server { listen 127.0.0.1:@PORT@; server_name ~^(?<tenant>\w+)\.app\.test$; return 200 "tenant $tenant"; }
    server { listen 127.0.0.1:@PORT@; server_name ~\.app\.test$; return 200 "later regex"; }
  )conf";
  const auto host = [](const char* name, int status = 200) { return Row{status, "/", {{"Host", name}}}; };
  const std::vector<Row> rows{
      host("first.test"),
      host("FIRST.Test"),
      host("first.test:8443"),
      host("first.test."),
      host("unknown.test"),
      host("127.0.0.1"),
      host("[::1]:80"),
      host("a.shop.test"),
      host("a.b.shop.test"),
      host("shop.test"),
      host("ashop.test"),
      host("a.eu.shop.test"),
      host("pay.shop.test"),
      host("alias.test"),
      host("www.shop.test"),
      host("www.other.test"),
      host("both.test"),
      host("a.both.test"),
      host("acme.app.test"),
      host("a.b.app.test"),
      host("a..test", 400),
      host("a/b", 400),
      {200, "http://first.test/", {{"Host", "pay.shop.test"}}},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, RewriteAndReturn) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      set $trail "server";
      rewrite ^/early/(.*)$ /show/$1;
      location /show/     { return 200 "[$uri] [$args] [$request_uri] [$trail]"; }
      location /last/     { set $trail "$trail,last"; rewrite ^/last/(.*)$ /show/$1 last; return 403; }
      location /chain/    { rewrite ^/chain/(.*)$ /middle/$1; rewrite ^/middle/(.*)$ /show/$1-twice; }
      location /then/     { rewrite ^/then/(.*)$ /show/$1; return 200 "return comes first: $uri"; }
      location /break/    { rewrite ^/break/(.*)$ /show/$1 break; return 403; proxy_pass http://backend; }
      location /miss/     { rewrite ^/never$ /show/ last; return 200 "no match"; }
      location /add/      { rewrite ^/add/(.*)$ /show/?id=$1 last; }
      location /drop/     { rewrite ^ /show/? last; }
      location /replace/  { rewrite ^ /show/?only=1? last; }
      location /swap/     { rewrite ^/swap/(\w+)/(?<tail>\w+)$ /show/$tail/$1 last; }
      location /temporary { rewrite ^/temporary(.*)$ /new$1 redirect; }
      location /permanent { rewrite ^ /new?from=old permanent; }
      location /away      { rewrite ^/away(.*)$ https://example.test$1; }
      location /loop      { rewrite ^ /loop last; }
      location = /301     { return 301 /new; }
      location = /302     { return 302 https://example.test$request_uri; }
      location = /303     { return 303 /new?a=$arg_a; }
      location = /307     { return 307 /new; }
      location = /308     { return 308 /new; }
      location = /url     { return https://example.test/; }
      location = /204     { return 204; }
      location = /403     { return 403; }
      location = /404     { return 404 "custom text"; }
      location = /418     { return 418 "teapot"; }
      location = /444     { return 444; }
      location = /tried   { try_files /none =444; }
      location = /first   { return 200 "one"; return 200 "two"; }
      location = /typed   { default_type application/json; return 200 '{"a":"b"}'; }
      location = /quoted  { return 200 "a\tb\n\"c\" \\ \'d\' # ; { } \d"; }
    })conf";
  const std::vector<Row> rows{
      {200, "/early/a?x=1"},
      {200, "/last/a"},
      {200, "/last/a?x=1"},
      {200, "/last/a%20b"},
      {200, "/chain/a"},
      {200, "/then/a"},
      {200, "/break/a?x=1"},
      {200, "/break/a%20b%3Fc"},
      {200, "/miss/"},
      {200, "/add/7"},
      {200, "/add/7?x=1"},
      {200, "/add/a%20b"},
      {200, "/drop/?x=1"},
      {200, "/replace/?x=1"},
      {200, "/swap/a/b"},
      {302, "/temporary/a"},
      {302, "/temporary/a?x=1"},
      {301, "/permanent?x=1"},
      {302, "/away/a?x=1"},
      {500, "/loop"},
      {301, "/301"},
      {301, "/301", {{"Host", "Shop.Test:81"}}},
      {302, "/302?a=%20b"},
      {303, "/303?a=1"},
      {307, "/307", {}, "POST", "body"},
      {308, "/308"},
      {302, "/url"},
      {204, "/204"},
      {403, "/403"},
      {404, "/404"},
      {418, "/418"},
      {no_reply, "/444"},
      {no_reply, "/tried"},
      {200, "/first"},
      {200, "/typed"},
      {200, "/quoted"},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, Variables) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      server_name main.test;
      location /line    { return 200 "[$request] [$request_method] [$server_protocol] [$scheme] [$document_uri]"; }
      location /address { return 200 "[$remote_addr] [$server_addr] [$server_port] [$server_name]"; }
      location /host    { return 200 "[$host] [$http_host]"; }
      location /query   { return 200 "[$is_args] [$args] [$query_string]"; }
      location /arg     { return 200 "[$arg_a] [$arg_long_name]"; }
      location /header  { return 200 "[$http_x_one] [$http_user_agent]"; }
      location /cookie  { return 200 "[$cookie_id] [$cookie_other]"; }
      location /content { return 200 "[$content_type] [$content_length]"; }
      location /braces  { set $a "x"; set $b "${a}y$a"; set $a "z"; return 200 "${b}_$a-$arg_a."; }
      location /unset   { return 200 "[$b] [$1]"; }
      location /args    { set $args "a=new"; return 200 "[$args] [$arg_a]"; }
    })conf";
  const std::vector<Row> rows{
      {200, "/line/a%20b?c=d"},
      {200, "/line", {}, "PUT", "body"},
      {200, "/address"},
      {200, "/host", {{"Host", "Main.Test:81"}}},
      {200, "/query"},
      {200, "/query?"},
      {200, "/query?a=1&b=%20"},
      {200, "/arg?a=1&long_name=2"},
      {200, "/arg?a=1&a=2"},
      {200, "/arg?A=1"},
      {200, "/arg?ba=1&ab=2"},
      {200, "/arg?a=x%20y+z"},
      {200, "/arg?a&long_name="},
      {200, "/arg?a=b=c"},
      {200, "/header"},
      {200, "/header", {{"x-ONE", "  a  b  "}, {"User-Agent", "agent/1.0"}}},
      {200, "/header", {{"X_One", "dropped"}}},
      {200, "/cookie", {{"Cookie", "id=1; other=two"}}},
      {200, "/cookie", {{"Cookie", "xid=1;id=a=b"}}},
      {200, "/cookie", {{"Cookie", "id=1"}, {"Cookie", "other=2"}}},
      {200, "/content", {{"Content-Type", "text/csv"}}, "POST", "a,b"},
      {200, "/content"},
      {200, "/braces?a=1"},
      {200, "/unset"},
      {200, "/args?a=old"},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, UnderscoresInHeaders) {
  constexpr auto config = R"conf(
    underscores_in_headers on;
    server {
      listen 127.0.0.1:@PORT@;
      location /      { return 200 "[$http_x_one]"; }
      location /proxy { proxy_pass http://backend; }
    })conf";
  expect_same_answers(config, {{200, "/", {{"X_One", "kept"}}}, {200, "/proxy", {{"X_One", "kept"}}}});
}

TEST(NginxParity, ProxiedTargets) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      location /plain/     { proxy_pass http://backend; }
      location /strip/     { proxy_pass http://backend/; }
      location /moved/     { proxy_pass http://backend/v2/; }
      location /glued      { proxy_pass http://backend/v2; }
      location = /exact    { proxy_pass http://backend/other; }
      location /address/   { proxy_pass http://@BACKEND@; }
      location /rewritten/ { rewrite ^/rewritten/(.*)$ /r/$1?added=1 break; proxy_pass http://backend; }
      location /ignored/   { rewrite ^/ignored/(.*)$ /r/$1 break; proxy_pass http://backend/v2/; }
      location /hop/       { rewrite ^/hop/(.*)$ /moved/$1 last; }
      location /named/     { set $pool backend; proxy_pass http://$pool; }
      location /fixed/     { set $pool backend; proxy_pass http://$pool/only; }
      location /whole/     { proxy_pass http://backend/w$request_uri; }
      location ~ ^/item/(\d+)$ { proxy_pass http://backend/items/$1$is_args$args; }
      location ~ \.api$    { proxy_pass http://backend; }
      location /old/       { proxy_http_version 1.0; proxy_pass http://backend; }
    })conf";
  const std::vector<Row> rows{
      {200, "/plain/a?b=c"},
      {200, "/plain//a/../b/%7e"},
      {200, "/plain/a%2Fb/%3Cx%3E?q=a+b%20c"},
      {200, "/plain/a?ids[]=1&x={|}&y=%"},
      {200, "http://localhost/plain/a?b"},
      {301, "/plain"},
      {301, "/plain?a=1"},
      {200, "/strip/"},
      {200, "/strip/a/b?c=%20"},
      {200, "/strip//a/../b"},
      {200, "/strip/a%20b%3F%25%23"},
      {200, "/strip/a%2Fb"},
      {200, "/strip/caf%C3%A9"},
      {200, "/moved/a"},
      {200, "/glued"},
      {200, "/gluedon/a"},
      {200, "/exact?a=1"},
      {200, "/address/a"},
      {200, "/rewritten/a?b=c"},
      {200, "/ignored/a"},
      {200, "/hop/a?b"},
      {200, "/named/a?b"},
      {200, "/fixed/a?b"},
      {200, "/whole/a%2Fb?c"},
      {200, "/item/7"},
      {200, "/item/7?full=1"},
      {200, "/a/b.api?c"},
      {200, "/old/a"},
      {200, "/plain/", {}, "HEAD"},
      {200, "/plain/", {}, "POST", "a=1"},
      {200, "/plain/", {}, "PUT", "text"},
      {200, "/plain/", {}, "PATCH", "{}"},
      {200, "/plain/", {}, "DELETE"},
      {200, "/plain/", {}, "OPTIONS"},
      {200, "/plain/", {}, "PURGE"},
      {200, "/plain/", {}, "GET", "a body on a GET"},
      {200, "/plain/", {{"Transfer-Encoding", "chunked"}}, "POST", chunk("ab") + chunk("cd") + chunk("")},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, ProxiedHeaders) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      proxy_set_header X-Level server;
      location /inherit/ { proxy_pass http://backend; }
      location /set/ {
        proxy_set_header Host $host;
        proxy_set_header X-Real-IP $remote_addr;
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        proxy_set_header X-Upstream $proxy_host;
        proxy_set_header X-Removed "";
        proxy_set_header X-Arg $arg_a;
        proxy_pass http://backend;
      }
      location /hide/    { proxy_hide_header X-Secret; proxy_pass_header X-Pad; proxy_pass http://backend; }
      location /app/     { proxy_pass http://backend/v2/; }
      location /off/     { proxy_redirect off; proxy_pass http://backend/v2/; }
      location /custom/  { proxy_redirect http://inside.test/ /outside/; proxy_pass http://backend; }
      location /status/  { add_header X-Upstream "$upstream_status $upstream_addr $upstream_http_x_note" always;
                           proxy_pass http://backend; }
    })conf";
  const auto redirect = [](const char* target, const std::string& location) {
    return Row{302, target, {{"X-Status", "302"}, {"X-Reply", "Location=" + location}}};
  };
  const std::vector<Row> rows{
      {200, "/inherit/", {{"X-Level", "client"}, {"Authorization", "Basic YTpi"}, {"X_Under", "dropped"}}},
      {200, "/inherit/", {{"X-Twice", "1"}, {"Accept", "*/*"}, {"X-Twice", "2"}}},
      {200, "/inherit/", {{"Keep-Alive", "timeout=5"}, {"TE", "trailers"}}},
      {200, "/set/?a=1", {{"Host", "Shop.Test:81"}, {"X-Removed", "1"}, {"X-Real-IP", "192.0.2.1"}}},
      {200, "/set/", {{"X-Forwarded-For", "192.0.2.1, 192.0.2.2"}, {"X-Arg", "client"}}},
      {200, "/inherit/", {{"X-Reply", "Set-Cookie=a=1"}, {"X-Reply", "Set-Cookie=b=2"}, {"X-Reply", "ETag=\"1\""}}},
      {200, "/inherit/", {{"X-Reply", "X-Secret=1"}, {"X-Reply", "X-Pad=1"}}},
      {200, "/hide/", {{"X-Reply", "x-secret=1"}, {"X-Reply", "X-Pad=1"}}},
      {201, "/inherit/", {{"X-Status", "201"}}},
      {204, "/inherit/", {{"X-Status", "204"}}},
      {304, "/inherit/", {{"X-Status", "304"}}},
      {404, "/inherit/", {{"X-Status", "404"}}},
      {500, "/inherit/", {{"X-Status", "500"}}},
      {599, "/inherit/", {{"X-Status", "599"}}},
      redirect("/inherit/", "http://backend/login"),
      redirect("/app/", "http://backend/v2/login?a=1"),
      redirect("/app/", "http://elsewhere.test/v2/login"),
      redirect("/app/", "/v2/login"),
      redirect("/off/", "http://backend/v2/login"),
      redirect("/custom/", "http://inside.test/login"),
      {404, "/status/", {{"X-Status", "404"}, {"X-Reply", "X-Note=hello"}}},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, AddedHeaders) {
  constexpr auto config = R"conf(
    add_header X-Level http;
    server {
      listen 127.0.0.1:@PORT@;
      location /inherit  { return 200 "ok"; }
      location /own      { add_header X-Own 1; add_header X-Own 2; return 200 "ok"; }
      location /variable { add_header X-Arg $arg_a; return 200 "ok"; }
      location /redirect { return 302 /new; }
      location /refuse   { add_header X-Own 1; add_header X-Always 1 always; return 403; }
      location /proxy    { add_header X-Own 1; add_header X-Always 1 always; proxy_pass http://backend; }
    })conf";
  const std::vector<Row> rows{
      {200, "/inherit"},
      {200, "/own"},
      {200, "/variable?a=1"},
      {200, "/variable"},
      {302, "/redirect"},
      {403, "/refuse"},
      {200, "/proxy", {{"X-Reply", "X-Own=backend"}}},
      {201, "/proxy", {{"X-Status", "201"}}},
      {202, "/proxy", {{"X-Status", "202"}}},
      {500, "/proxy", {{"X-Status", "500"}}},
  };
  expect_same_answers(config, rows);
}

TEST(NginxParity, AccessAndRealAddress) {
  constexpr auto config = R"conf(
    server {
      listen 127.0.0.1:@PORT@;
      set_real_ip_from 127.0.0.1;
      set_real_ip_from 10.0.0.0/8;
      real_ip_header X-Forwarded-For;
      deny all;
      location /inherit   { proxy_pass http://backend; }
      location /return    { return 200 "return runs before access"; }
      location /last      { return 200 "$remote_addr via $realip_remote_addr"; }
      location /list      { deny 192.0.2.1; allow 192.0.2.0/24; allow 2001:db8::/32; deny all;
                            proxy_pass http://backend; }
      location /open      { deny 192.0.2.1; proxy_pass http://backend; }
    }
    server {
      listen 127.0.0.1:@PORT@;
      server_name recursive;
      set_real_ip_from 127.0.0.1;
      set_real_ip_from 10.0.0.0/8;
      real_ip_header X-Forwarded-For;
      real_ip_recursive on;
      location / { return 200 "$remote_addr"; }
    }
    server {
      listen 127.0.0.1:@PORT@;
      server_name untrusted;
      set_real_ip_from 10.0.0.0/8;
      real_ip_header X-Forwarded-For;
      location / { return 200 "$remote_addr"; }
    }
    server {
      listen 127.0.0.1:@PORT@;
      server_name default-header;
      set_real_ip_from 127.0.0.0/8;
      location / { return 200 "$remote_addr"; }
    })conf";
  const auto from = [](int status, const char* target, const char* chain, const char* host = "localhost") {
    return Row{status, target, {{"Host", host}, {"X-Forwarded-For", chain}}};
  };
  const std::vector<Row> rows{
      {403, "/inherit"},
      {200, "/return"},
      {403, "/list"},
      {200, "/open"},
      from(403, "/list", "192.0.2.1"),
      from(200, "/list", "192.0.2.2"),
      from(403, "/list", "192.0.3.2"),
      from(200, "/list", "2001:db8::1"),
      from(403, "/list", "2001:db9::1"),
      from(403, "/open", "192.0.2.1"),
      from(200, "/last", "192.0.2.1, 10.0.0.1"),
      from(200, "/last", "192.0.2.1:4711"),
      from(200, "/last", "[2001:db8::1]:4711"),
      from(200, "/last", "unknown"),
      from(200, "/", "192.0.2.9, 192.0.2.1,10.0.0.2, 10.0.0.1", "recursive"),
      from(200, "/", "10.0.0.2, 10.0.0.1", "recursive"),
      from(200, "/", "unknown, 10.0.0.1", "recursive"),
      from(200, "/", "192.0.2.1", "untrusted"),
      from(200, "/", "192.0.2.1", "default-header"),
      {200, "/", {{"Host", "default-header"}, {"X-Real-IP", "192.0.2.1"}}},
  };
  expect_same_answers(config, rows);
}

}  // namespace
}  // namespace sluice::test
