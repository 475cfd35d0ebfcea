// What is Sluice's own about Lua: loading, faults, reloads, and the module "sluice".

#include "support/any_redis.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string hello = R"(location = /hello { content_by_lua_block { ngx.print("hello") } })";

TEST(Lua, ASyntaxErrorShowsAtTheTestWithItsFileAndLine) {
  const TempDir prefix;
  prefix.write("bad.lua", "\xEF\xBB\xBFlocal a = 1\r\nlocal = 2\r\n");
  const auto errors_of = [&](const std::string& location) {
    prefix.write("own.conf", "http { server {\nlocation / { " + location + " } } }");
    const Outcome outcome = run_sluice({"-t", "-p", prefix.path(), "-c", "own.conf"});
    EXPECT_NE(outcome.status, 0);
    return outcome.err;
  };
  EXPECT_THAT(errors_of("content_by_lua_block {\n\nngx.say(1 +) }"),
              AllOf(HasSubstr("own.conf:4"), HasSubstr("syntax")));
  EXPECT_THAT(errors_of("access_by_lua_file bad.lua;"), HasSubstr("bad.lua:2"));
  EXPECT_THAT(errors_of("content_by_lua_block { x = [[ "), HasSubstr("no closing"));
  EXPECT_THAT(errors_of("body_filter_by_lua_block { }"), HasSubstr("body_filter_by_lua_block"));
}

TEST(Lua, AFaultStaysInItsRequest) {
  const Gateway gateway{"lua_max_memory 32m; lua_max_run_time 200ms;", hello + R"lua(
      location /error  { content_by_lua_block { local function deep() error("oops") end deep() } }
      location /udp    { content_by_lua_block { ngx.socket.udp() } }
      location /quit   { content_by_lua_block { os.exit(1) } }
      location /loop   { content_by_lua_block { while true do pcall(function() while true do end end) end } }
      location /greedy { content_by_lua_block { local t = {} for i = 1, 1e9 do t[i] = ("x"):rep(9999) .. i end } }
      location /deep   { content_by_lua_block { local function f() return 1 + f() end f() } }
      location /wrapped { content_by_lua_block { local function f() return 1 + coroutine.wrap(f)() end f() } }
      location /cycle  { content_by_lua_block { local t = {} t[1] = t ngx.say(t) } }
      location /nested { content_by_lua_block { assert(ngx.location.capture("/nested").status == 200) } })lua"};
  const std::pair<const char*, const char*> faults[] = {
      {"/error", "oops; stack traceback"},   {"/udp", "ngx.socket.udp is not supported"},
      {"/quit", "os.exit is not supported"}, {"/loop", "lua_max_run_time"},
      {"/greedy", "lua_max_memory"},         {"/deep", "stack overflow"},
      {"/cycle", "nested more than 100"},    {"/nested", "nested more than 50"},
      {"/wrapped", "nested more than 200"}};
  for (const auto& [target, logged] : faults) {
    const Response response = gateway.get(target);
    EXPECT_TRUE(is_error(response, 500)) << target;
    EXPECT_THAT(response.body, Not(HasSubstr("oops")));
    EXPECT_TRUE(gateway.logs_error(logged)) << target;
    EXPECT_EQ(gateway.get("/hello").body, "hello");
  }
}

TEST(Lua, GarbageDoesNotCountAgainstTheMemoryLimit) {
  const Gateway gateway{
      R"(lua_max_memory 32m; access_log off;
      init_by_lua_block { kept = {} for i = 1, 2400 do kept[i] = ("x"):rep(10000) .. i end })",
      R"(location / { content_by_lua_block { ngx.say(#(("y"):rep(100000) .. ngx.var.request_id)) } })"};
  EXPECT_THAT(gateway.statuses("/", 500), Each(200));
}

TEST(Lua, ALoopThatCannotBeStoppedIsReported) {
  Gateway gateway{"lua_max_run_time 100ms;", "location / { content_by_lua_block { for _ = 1, math.huge do end } }"};
  HttpClient client = gateway.connect();
  client.start({});
  EXPECT_TRUE(gateway.logs_error("a worker is stuck in content_by_lua_block"));
  EXPECT_NE(gateway.stop(SIGKILL), 0);
}

TEST(Lua, WithCheckClientAbortAClientThatLeavesFreesItsScriptsSockets) {
  Backend backend{[](Call& call) { call.stall(); }};
  const std::string script = fmt::format(R"(content_by_lua_block {{
      local socket = ngx.socket.connect("127.0.0.1", {})
      socket:send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
      ngx.thread.spawn(ngx.sleep, 600)
      socket:settimeout(600000)
      socket:receive() }})",
                                         backend.port());
  const Gateway gateway{"", "location / { lua_check_client_abort on; " + script + " }"};
  HttpClient client = gateway.connect();
  client.start({});
  ASSERT_TRUE(backend.receives(1));
  client.close();
  EXPECT_TRUE(eventually([&] { return backend.open_connections() == 0; }));
}

TEST(Lua, TimersAreBounded) {
  const Gateway gateway{"lua_max_pending_timers 3; lua_max_running_timers 1;", R"(location / { content_by_lua_block {
      for _ = 1, 4 do ngx.print(select(2, ngx.timer.at(0, function() ngx.sleep(0.1) end)) or "set", ",") end } })"};
  EXPECT_EQ(gateway.get("/").body, "set,set,set,too many pending timers,");
  EXPECT_TRUE(gateway.logs_error("lua_max_running_timers are not enough"));
}

TEST(Lua, EveryWorkerStartsAndSharesTheDictionaries) {
  const Gateway gateway{R"(lua_shared_dict counts 1m;
      init_by_lua_block { ngx.shared.counts:incr("inits", 1, 0) }
      init_worker_by_lua_block {
        ngx.timer.at(0, function() for _ = 1, 10000 do ngx.shared.counts:incr("n", 1, 0) end end)
      })",
                        R"(location / { content_by_lua_block {
      ngx.print(ngx.shared.counts:get("inits"), " ", (ngx.shared.counts:get("n"))) } })",
                        {.main = "worker_processes 3;"}};
  EXPECT_TRUE(eventually([&] { return gateway.get("/").body == "1 30000"; })) << gateway.get("/").body;
}

TEST(Lua, AReloadPicksUpEditsWhileOldRequestsFinishOnTheOldCode) {
  const std::string http = R"(lua_shared_dict notes 1m; lua_package_path "$prefix/?.lua;;";
      init_worker_by_lua_block {
        ngx.timer.every(600, function(premature) ngx.shared.notes:set("premature", premature) end)
      })";
  const std::string server = R"(
      location /page  { content_by_lua_file page.lua; }
      location /fresh { lua_code_cache off; content_by_lua_file page.lua; }
      location /note  { content_by_lua_block { ngx.print((ngx.shared.notes:get(ngx.var.args))) } }
      location /go    { content_by_lua_block { ngx.shared.notes:set("go", true) } })";
  const std::string page = R"(local word, notes = require "word", ngx.shared.notes
      notes:incr("visits", 1, 0)
      while ngx.var.arg_wait and not notes:get("go") do ngx.sleep(0.01) end
      ngx.print(word))";
  const Gateway gateway{http, server, {.files = {{"page.lua", page}, {"word.lua", "return 'old'"}}}};
  HttpClient waiting = gateway.connect();
  waiting.start({"GET", "/page?wait=1"});
  ASSERT_TRUE(eventually([&] { return gateway.get("/note?visits").body == "1"; }));
  write_file(gateway.path("word.lua"), "return 'new'");
  write_file(gateway.path("page.lua"), page + " ngx.print('!')");
  EXPECT_EQ(gateway.get("/page").body, "old");
  EXPECT_EQ(gateway.get("/fresh").body, "new!");
  EXPECT_THAT(gateway.reload("init_by_lua 'error(\"refused\")';", server).err, HasSubstr("refused"));
  ASSERT_EQ(gateway.reload(http, server).status, 0);
  EXPECT_EQ(gateway.get("/page").body, "new!");
  EXPECT_EQ(gateway.get("/note?visits").body, "4");
  EXPECT_TRUE(eventually([&] { return gateway.get("/note?premature").body == "true"; }));
  gateway.get("/go");
  EXPECT_EQ(waiting.read_response().body, "old");
}

TEST(Lua, AVariableCannotLeadAScriptsPathOutOfItsFolder) {
  const Gateway gateway{"",
                        "location / { content_by_lua_file pages/$arg_name.lua; }",
                        {.files = {{"pages/a.lua", "ngx.print('a')"}, {"secret.lua", "ngx.print('secret')"}}}};
  EXPECT_EQ(gateway.get("/?name=a").body, "a");
  EXPECT_EQ(gateway.get("/?name=b").status, 404);
  EXPECT_EQ(gateway.get("/?name=../secret").status, 404);
}

TEST(Lua, RestyRedisIsFoundUnderItsOwnName) {
  const RedisServer redis;
  const Gateway gateway{"", fmt::format(R"(location / {{ content_by_lua_block {{
      local client = require("resty.redis"):new()
      assert(client:connect("localhost", {}))
      ngx.print(client:incr("n"), client:get_reused_times(), client:set_keepalive()) }} }})",
                                        redis.port())};
  EXPECT_EQ(gateway.get("/").body, "101");
  EXPECT_EQ(gateway.get("/").body, "211");
  redis.command({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_TRUE(eventually([&] { return gateway.get("/").body.ends_with("01"); }));
}

class LuaModule : public AnyRedis {};
SLUICE_ON_ANY_REDIS(LuaModule);

TEST_P(LuaModule, GivesTheGatewaysRedisAndLimits) {
  const Gateway gateway{block() + "rate_limit_zone few key=$arg_user rate=3/1h;", R"lua(
      location /redis { content_by_lua_block {
        local redis, json = require("sluice").redis, require("cjson").encode
        local add = redis.script("return redis.call('INCRBY', KEYS[1], ARGV[1])")
        ngx.say(redis.call("SET", "a", "x y"), redis.call("GET", "a"), redis.call("GET", "b"), add({ "c" }, { 2 ^ 50 }) == 2 ^ 50)
        ngx.say(redis.call("LLEN", "a") == false)
        ngx.say(json(redis.pipeline { { "INCR", "d" }, { "GET", "a" }, { "GET", "e" } }))
        ngx.say(select(2, pcall(redis.call, "BLPOP", "a", 0)))
      } }
      location /down { content_by_lua_block { ngx.print(require("sluice").redis.call("GET", "a") == nil) } }
      location /limit { content_by_lua_block {
        local passes, remaining = require("sluice").limit("few", ngx.var.arg_key, tonumber(ngx.var.arg_cost))
        ngx.print(passes, " ", remaining)
      } }
      location /directive { rate_limit few; respond 200; })lua"};
  EXPECT_THAT(lines(gateway.get("/redis").body),
              ElementsAre("OKx ynulltrue", "true", R"([1,"x y",null])", HasSubstr("blocks")));
  EXPECT_EQ(gateway.get("/limit?user=ann").body, "true 2");
  EXPECT_EQ(gateway.get("/limit?key=ann&cost=2").body, "true 0");
  EXPECT_EQ(gateway.get("/limit?user=ann").body, "false 0");
  EXPECT_EQ(gateway.get("/directive?user=ann").status, 429);
  EXPECT_EQ(gateway.get("/limit?user=bob&cost=0.5").body, "nil bad_cost");
  for (RedisServer* primary : primaries()) primary->kill();
  EXPECT_EQ(gateway.get("/down").body, "true");
}

}  // namespace
}  // namespace sluice::test
