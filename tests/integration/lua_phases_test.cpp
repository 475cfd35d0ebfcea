// The phases that filter a body, choose a server or precede the choice of a location.

#include "support/harness.hpp"
#include "support/parity.hpp"

namespace sluice::test {
namespace {

TEST(LuaPhases, RunAsInNginx) {
  expect_same_answers(R"lua(
    upstream chosen { server 0.0.0.1; balancer_by_lua_block {
        local balancer = require "ngx.balancer"
        ngx.ctx.trail = (ngx.ctx.trail or ngx.get_phase()) .. " " .. table.concat({ balancer.get_last_failure() }, ":")
        local tries = select(2, ngx.ctx.trail:gsub(" ", ""))
        if tries == 1 then balancer.set_more_tries(tonumber(ngx.var.arg_more) or 0) end
        if ngx.var.arg_broken then error("oops") end
        local host, port = ("@BACKEND@"):match("(.+):(.+)")
        assert(balancer.set_current_peer(host, tries <= (tonumber(ngx.var.arg_dead) or 0) and 1 or port))
    } }
    server {
        listen 127.0.0.1:@PORT@;
        set $trail "${trail}set";
        server_rewrite_by_lua_block {
            ngx.sleep(0.001)
            ngx.var.trail, ngx.ctx.early = ngx.get_phase() .. " ", "kept"
            if ngx.var.arg_refuse then return ngx.exit(403) end
            if ngx.var.uri == "/old" then ngx.req.set_uri("/trail") end
        }
        location /trail { content_by_lua_block { ngx.say(ngx.var.trail, " ", ngx.ctx.early) } }
        location /balanced { proxy_pass http://chosen; proxy_next_upstream error http_404;
                             header_filter_by_lua_block { ngx.header.Trail = ngx.ctx.trail } }
        location /upper { proxy_pass http://backend; body_filter_by_lua_block { ngx.arg[1] = ngx.arg[1]:upper() } }
        location /longer {
            proxy_pass http://backend;
            header_filter_by_lua_block { ngx.header.content_length = nil }
            body_filter_by_lua_block {
                ngx.ctx.all = (ngx.ctx.all or "") .. ngx.arg[1]
                ngx.arg[1] = ngx.arg[2] and { ngx.get_phase(), ngx.status, { ngx.ctx.all } } or nil
            }
        }
        location /cut {
            content_by_lua_block { ngx.say("one") ngx.say("two") ngx.say("three") }
            body_filter_by_lua_block { if ngx.arg[1]:find("two") then ngx.arg[2] = true end }
        }
        location /branch {
            content_by_lua_block { ngx.say("outer ", ngx.ctx.note) }
            if ($arg_content) { content_by_lua_block { ngx.say("inner") } }
            if ($arg_guard) { access_by_lua_block { ngx.exit(401) } }
            if ($arg_filter) { header_filter_by_lua_block { ngx.header.Branch = 1 } content_by_lua_block { ngx.say("filtered") } }
        }
    })lua",
                      {{200, "/trail"},
                       {200, "/old"},
                       {403, "/trail?refuse=1"},
                       {200, "/balanced"},
                       {502, "/balanced?dead=1"},
                       {200, "/balanced?dead=2&more=2"},
                       {502, "/balanced?dead=2&more=1"},
                       {404, "/balanced?more=1", {{"X-Status", "404"}}},
                       {500, "/balanced?broken=1"},
                       {200, "/upper"},
                       {200, "/upper", {}, "HEAD"},
                       {200, "/longer"},
                       {204, "/longer", {{"X-Status", "204"}}},
                       {200, "/cut"},
                       {200, "/branch"},
                       {200, "/branch?content=1"},
                       {401, "/branch?guard=1"},
                       {200, "/branch?filter=1"}});
}

TEST(LuaPhases, ABodyFilterNeverBreaksTheFramingOrWhatTheCacheKeeps) {
  const std::string page = repeat("some text ", 50'000);
  const Backend backend{
      replies({.headers = {{"Content-Type", "text/html"}, {"Cache-Control", "max-age=60"}}, .body = page})};
  const Gateway gateway{backend.upstream() + "proxy_cache_path pages keys_zone=pages:1m;", R"lua(
      location /grown  { proxy_pass http://backend; body_filter_by_lua_block { ngx.arg[1] = ngx.arg[1] .. "!" } }
      location /broken { proxy_pass http://backend; body_filter_by_lua_block { error("oops") } }
      location /cached { proxy_cache pages; proxy_cache_key $uri; proxy_pass http://backend;
                         header_filter_by_lua_block { ngx.header.content_length = nil }
                         body_filter_by_lua_block { if ngx.arg[2] then ngx.arg[1] = ngx.arg[1] .. ngx.var.args end } })lua"};
  EXPECT_ANY_THROW(gateway.get("/grown"));
  EXPECT_TRUE(gateway.logs_error("must set ngx.header.content_length to nil"));
  EXPECT_ANY_THROW(gateway.get("/broken"));
  for (const std::string name : {"ann", "bob"}) EXPECT_TRUE(gateway.get("/cached?" + name).body == page + name);
  EXPECT_TRUE(gateway.get("/cached?cy", {{"Range", "bytes=0-3"}}).body == page + "cy");
  EXPECT_EQ(backend.requests().size(), 3);
}

TEST(LuaPhases, ABalancerReusesConnectionsAndBoundsItsTries) {
  const Backend quick;
  const Backend slow{[](Call& call) { call.stall(); }};
  const Gateway gateway{
      R"lua(upstream chosen { server 0.0.0.1; balancer_by_lua_block {
      local balancer = require "ngx.balancer"
      if not ngx.var.arg_port then return ngx.exit(503) end
      ngx.ctx.tries = (ngx.ctx.tries or 0) + 1
      if ngx.var.arg_again then balancer.set_more_tries(1) end
      if ngx.var.arg_hurry then balancer.set_timeouts(nil, nil, 0.05) end
      balancer.set_current_peer("127.0.0.1", ngx.var.arg_port) } })lua",
      "location / { proxy_pass http://chosen; header_filter_by_lua_block { ngx.header.Tries = ngx.ctx.tries } }"};
  EXPECT_THAT(gateway.statuses(fmt::format("/?port={}", quick.port()), 5), Each(200));
  EXPECT_EQ(quick.connections(), 1);
  EXPECT_EQ(gateway.get(fmt::format("/?hurry=1&port={}", slow.port())).status, 504);
  EXPECT_EQ(gateway.get(fmt::format("/?again=1&port={}", free_port())).header("Tries"), "100");
  EXPECT_EQ(gateway.get("/").status, 503);
}

TEST(LuaPhases, AScriptTakesAServerOutUntilTheNextReload) {
  const Backend first{replies({.body = "first"})};
  const Backend spare{replies({.body = "spare"})};
  const Gateway gateway{
      fmt::format("upstream backend {{ server {} weight=3; server {} backup; }}", first.address(), spare.address()),
      std::string{proxy_all} + R"lua(
      location /down { content_by_lua_block {
          local upstream = require "ngx.upstream"
          assert(upstream.set_peer_down("backend", false, 0, true))
          local peer = upstream.get_primary_peers("backend")[1]
          ngx.print(upstream.get_upstreams(), " ", peer.name, " ", peer.id, peer.weight, peer.down, " ", upstream.get_backup_peers("backend")[1].down) } })lua"};
  EXPECT_EQ(gateway.get("/down").body, "backend " + first.address() + " 03true nil");
  EXPECT_EQ(gateway.get("/").body, "spare");
  ASSERT_EQ(gateway.control({"-s", "reload"}).status, 0);
  EXPECT_EQ(gateway.get("/").body, "first");
}

TEST(LuaPhases, AnAbortHandlerRunsWhenTheClientLeavesAndOnlyThen) {
  const Gateway gateway{"", R"lua(location / { lua_check_client_abort on; content_by_lua_block {
      assert(ngx.on_abort(function() ngx.log(ngx.ERR, "left at ", ngx.var.uri) ngx.exit(499) end))
      ngx.log(ngx.ERR, "waiting at ", ngx.var.uri, ": ", select(2, ngx.on_abort(print)))
      ngx.sleep(tonumber(ngx.var.args))
      ngx.print("done") } })lua"};
  EXPECT_EQ(gateway.get("/stays?0.01").body, "done");
  HttpClient client = gateway.connect();
  if (tests_prefer_http2()) client.use_http2();
  client.start({.target = "/leaves?600"});
  ASSERT_TRUE(gateway.logs_error("waiting at /leaves: duplicate call"));
  client.close();
  EXPECT_TRUE(gateway.logs_error("left at /leaves"));
  EXPECT_THAT(gateway.access_lines(2)[1], HasSubstr("499"));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr("left at /stays")));
}

}  // namespace
}  // namespace sluice::test
