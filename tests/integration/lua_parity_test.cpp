// The same Lua on Sluice and on nginx. The cases are in lua/.

#include "support/certificates.hpp"
#include "support/harness.hpp"
#include "support/nginx.hpp"
#include "support/parity.hpp"
#include "support/ports.hpp"

namespace sluice::test {
namespace {

void mirror(Call& call) {
  call.send(call.request.body);
  if (call.request.target == "/close") call.close();
}

class LuaCases : public TestWithParam<std::pair<std::string, std::size_t>> {
 protected:
  std::string http() const {
    return fmt::format(R"(
        default_type text/plain; proxy_http_version 1.1; {}
        lua_package_path "{}/tests/integration/lua/?.lua;;";
        lua_shared_dict small 100k;
        lua_ssl_trusted_certificate {};
        server {{
          listen 127.0.0.1:@PORT@;
          location ~ ^/list/(\w+)$ {{ content_by_lua_block {{ require("cases").list(ngx.var[1]) }} }}
          location ~ ^/case/(?<area>\w+)/(\d+)$ {{
            set $own "";
            set $mirror_port {}; set $tls_port {}; set $closed_port {}; set $redis_port {}; set $redis_socket {};
            content_by_lua_block {{ require("cases").run(ngx.var.area, ngx.var[2]) }}
          }}
          location /echo {{
            content_by_lua_block {{
              ngx.req.read_body()
              ngx.header["X-Echo"] = {{ 1, 2 }}
              ngx.say(ngx.req.get_method(), " ", ngx.var.uri, " ", ngx.var.args or "", " ", ngx.req.get_body_data())
            }}
          }}
          location /inner {{
            internal;
            content_by_lua_block {{
              ngx.say(ngx.ctx.mark, ngx.req.is_internal(), ngx.is_subrequest, ngx.var.own)
              ngx.ctx.seen, ngx.var.own = true, "inner"
            }}
          }}
          location /proxied {{ proxy_pass http://backend; }}
          location /nowhere {{ return 404; }}
          location @named {{ return 200 "named $args"; }}
        }})",
                       backend.upstream(), SLUICE_SOURCE_DIR, authority.file(), plain.port(), secure.port(),
                       free_port(), redis.port(), redis.socket_path());
  }

  Authority authority;
  RedisServer redis;
  Backend backend;
  Backend plain{mirror};
  Backend secure{mirror, {.tls = authority.issue("mirror.test", "DNS:mirror.test")}};
};

// With the least number of cases that each has.
INSTANTIATE_TEST_SUITE_P(Area, LuaCases,
                         Values(std::pair{"output", 80}, std::pair{"request", 75}, std::pair{"codecs", 50},
                                std::pair{"regex", 70}, std::pair{"shared", 55}, std::pair{"threads", 50},
                                std::pair{"sockets", 55}),
                         [](const auto& test) { return test.param.first; });

TEST_P(LuaCases, GiveWhatNginxGives) {
  const auto& [area, least] = GetParam();
  const std::string both = http();
  const Nginx nginx{both};
  const Gateway gateway{WholeFile{"http { access_log off; " + both + " }"}};
  const std::vector<std::string> places = lines(nginx.get("/list/" + area).body);
  ASSERT_GE(places.size(), least) << nginx.error_log();
  for (std::size_t i = 0; i < places.size(); ++i) {
    SCOPED_TRACE(fmt::format("{}.lua:{}", area, places[i]));
    const Row row{.target = fmt::format("/case/{}/{}?a=1&b=x%20y&a=2&flag&empty=", area, i + 1),
                  .headers = {{"User-Agent", "tester"}, {"X-Twice", "1"}, {"X-Twice", "2"}, {"Cookie", "m=0; n=1"}},
                  .method = "POST",
                  .body = "name=Ann+Lee&tag=a&tag=b%26c"};
    EXPECT_THAT(expect_same_answer(nginx, gateway, backend, row).body, Not(HasSubstr("THE CASE BROKE")));
  }
}

TEST(LuaParity, EdgesAreNginxs) {
  expect_same_answers(R"lua(server { listen 127.0.0.1:@PORT@;
      location /created { return 200 text; header_filter_by_lua_block { return ngx.exit(204) } }
      location /again   { content_by_lua_block { ngx.exit(ngx.AGAIN) } }
      location /args    { content_by_lua_block { ngx.req.set_uri_args("名=中 a\t") ngx.req.set_uri("/a\tb") ngx.say(ngx.var.args, ngx.var.uri) } }
      location /dfa     { content_by_lua_block { ngx.say(ngx.re.match("你好", ".", "Ud")[0]) } }
      location /since   { if_modified_since before; content_by_lua_block { ngx.header.Last_Modified = ngx.http_time(0) ngx.say("new") } }
      location /early   { set $seen ""; header_filter_by_lua_block { ngx.var.seen = "filtered" }
                          content_by_lua_block { ngx.send_headers() ngx.say(ngx.var.seen) } }
      location /moved   { return 302 /there; }
      location /fixed   { return 200 four; }
      location /change  { content_by_lua_block { ngx.print(ngx.var.own) ngx.var.own = "changed" } }
      location /capture { set $own first; content_by_lua_block {
          local capture = ngx.location.capture
          ngx.say(capture("/moved").header.Location, " ", capture("/fixed", { method = ngx.HTTP_HEAD }).header["Content-Length"])
          ngx.say(capture("/change", { copy_all_vars = true }).body, ngx.var.own)
          ngx.say(capture("/change", { share_all_vars = true }).body, ngx.var.own) } }
      location /socket  { content_by_lua_block {
          if ngx.var.arg_read then ngx.req.read_body() end
          local socket, failure = ngx.req.socket()
          if not socket then return ngx.say(failure) end
          ngx.say(socket:receive(), socket:receiveuntil("--")(), socket:receive(100)) } } })lua",
                      {{204, "/created"},
                       {500, "/again"},
                       {200, "/args"},
                       {200, "/dfa"},
                       {304, "/since", {{"If-Modified-Since", "Fri, 02 Jan 1970 00:00:00 GMT"}}},
                       {200, "/early"},
                       {200, "/capture"},
                       {200, "/socket"},
                       {200, "/socket", {}, "POST", "line\nup--rest"},
                       {200, "/socket?read=1", {}, "POST", "text"}});
}

TEST(LuaParity, PhasesRunInNginxsOrder) {
  expect_same_answers(R"lua(
      lua_shared_dict notes 100k;
      init_by_lua_block { loaded_in = ngx.get_phase() ngx.shared.notes:incr("inits", 1, 0) }
      init_worker_by_lua 'ngx.shared.notes:set("worker", ngx.get_phase())';
      server {
        listen 127.0.0.1:@PORT@;
        location /init {
          content_by_lua_block { ngx.say(loaded_in, ngx.shared.notes:get("inits"), (ngx.shared.notes:get("worker"))) }
        }
        location /order {
          set $trail a;
          set_by_lua_block $trail { return ngx.var.trail .. ngx.get_phase() }
          set $trail "$trail b";
          content_by_lua_block { ngx.say(ngx.var.trail, ngx.ctx.trail, ngx.get_phase()) }
          access_by_lua_block { ngx.ctx.trail = ngx.ctx.trail .. ngx.get_phase() }
          rewrite_by_lua_block { ngx.sleep(0.001) ngx.ctx.trail = ngx.get_phase() }
          header_filter_by_lua_block { ngx.header.Trail = ngx.ctx.trail .. ngx.get_phase() .. ngx.status }
          log_by_lua_block { ngx.shared.notes:set("log", ngx.get_phase() .. ngx.var.status .. ngx.ctx.trail) }
        }
        location /logged { content_by_lua "ngx.say((ngx.shared.notes:get('log')))"; }
        location /sum    { set_by_lua $sum "return ngx.arg[1] + ngx.arg[2]" $arg_a 2; return 200 $sum; }
        location /none   { set_by_lua_block $none { return nil } return 200 "[$none]"; }
        location /braces { content_by_lua_block { ngx.say("}", '\'}', [==[ ]] } ]==]) -- }
                                                  --[[ } ]] ngx.say(#{ {} }) } }
        location /guard {
          access_by_lua_block {
            if ngx.var.arg_exit then return ngx.exit(tonumber(ngx.var.arg_exit)) end
            if ngx.var.arg_say then ngx.say("from access") end
            ngx.req.set_header("X-User", "ann")
            ngx.header["X-Early"] = "1"
          }
          proxy_pass http://backend;
        }
        location /denied { deny all; access_by_lua_block { ngx.say("unseen") } }
        location /jump   { rewrite_by_lua_block { ngx.req.set_uri_args("a=5") ngx.req.set_uri("/sum", true) } }
        location /moved  { rewrite_by_lua_block { ngx.req.set_uri("/a b") ngx.req.set_uri_args { q = 1 } }
                           proxy_pass http://backend; }
        location /choose { set $to ""; access_by_lua_block { ngx.var.to = "backend" } proxy_pass http://$to; }
        location /read   { access_by_lua_block { ngx.req.read_body() } proxy_pass http://backend; }
        location /needs  { lua_need_request_body on; content_by_lua_block { ngx.say(ngx.var.request_body) } }
        location /small  { client_max_body_size 4; content_by_lua_block { ngx.req.read_body() ngx.say("read") } }
        location /filter {
          proxy_pass http://backend;
          add_header X-Added 1;
          add_header X-Secret 2;
          header_filter_by_lua_block {
            ngx.header.Seen = ngx.header["X-Secret"]
            ngx.header["X-Secret"] = nil
            ngx.status = tonumber(ngx.var.arg_status) or ngx.status
            if ngx.var.arg_exit then return ngx.exit(403) end
          }
        }
        location /quiet  { header_filter_by_lua_block { ngx.header.Said = tostring(pcall(ngx.say, 1)) } return 200 a; }
        location /broken { content_by_lua_block { error("oops") } }
        location /early  { access_by_lua_block { error("oops") } proxy_pass http://backend; }
        location /paged  { error_page 403 /sum?a=1; content_by_lua_block { ngx.exit(403) } }
        location /tagged { content_by_lua_block {
          ngx.header.ETag, ngx.header.Last_Modified = '"a"', ngx.http_time(0)
          ngx.say("whole")
        } }
        location /lost   { content_by_lua_file no/such.lua; }
        location /typed  { default_type application/json; charset utf-8; charset_types application/json;
                           content_by_lua_block { ngx.say("{}") } }
      })lua",
                      {{200, "/init"},
                       {200, "/order"},
                       {200, "/logged"},
                       {200, "/order", {}, "HEAD"},
                       {200, "/sum?a=40"},
                       {500, "/sum"},
                       {200, "/none"},
                       {200, "/braces"},
                       {200, "/guard"},
                       {200, "/guard?say=1"},
                       {200, "/guard?exit=0"},
                       {200, "/guard?exit=200"},
                       {401, "/guard?exit=401"},
                       {403, "/denied"},
                       {200, "/jump"},
                       {200, "/moved"},
                       {200, "/choose"},
                       {200, "/read", {}, "POST", "whole"},
                       {200, "/needs", {}, "POST", "whole"},
                       {413, "/small", {}, "POST", "too long"},
                       {200, "/filter", {{"X-Reply", "X-Secret=1"}}},
                       {202, "/filter?status=202"},
                       {403, "/filter?exit=1"},
                       {200, "/quiet"},
                       {500, "/broken"},
                       {500, "/early"},
                       {403, "/paged"},
                       {304, "/tagged", {{"If-None-Match", "\"a\""}}},
                       {200, "/tagged", {{"If-None-Match", "\"b\""}}},
                       {304, "/tagged", {{"If-Modified-Since", "Thu, 01 Jan 1970 00:00:00 GMT"}}},
                       {200, "/guard", {{"Connection", "X-User"}}},
                       {404, "/lost"},
                       {200, "/typed"}});
}

}  // namespace
}  // namespace sluice::test
