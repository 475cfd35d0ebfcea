// What is Sluice's own about Lua: loading, faults, reloads, and the module "sluice".

#include "support/any_redis.hpp"
#include "support/harness.hpp"
#include "support/websocket.hpp"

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
  EXPECT_THAT(errors_of("balancer_by_lua_block { }"), HasSubstr("balancer_by_lua_block"));
}

TEST(Lua, TheTestNamesAModuleThatCannotBeFound) {
  const TempDir prefix;
  prefix.write("app.lua",
               "local require = require\nlocal db = require 'app.database'\nreturn function() require 'lazy' end");
  prefix.write("own.conf", R"lua(http { lua_package_path "$prefix/?.lua;;"; server { location / { content_by_lua_block {
      local json, mysql, aes = require "cjson.safe", require("resty.mysql"), require "resty.aes"
      pcall(require, "optional") -- require "commented"
      require "app"
      return require "resty.nowhere" } } } })lua");
  const std::string said = run_sluice({"-t", "-p", prefix.path(), "-c", "own.conf"}).err;
  EXPECT_THAT(said, HasSubstr(R"(own.conf:1: the script requires the module "resty.nowhere")"));
  EXPECT_THAT(said, HasSubstr(R"(the module "app" requires the module "app.database")"));
  EXPECT_EQ(occurrences(said, "requires"), 2) << said;
}

TEST(Lua, EveryWorkerGetsWhatInitDrewAtRandom) {
  const Gateway gateway{R"lua(lua_shared_dict seen 1m;
      init_by_lua_block {
          device = io.open("/dev/urandom", "rb")
          math.randomseed(os.clock() * 1e6 + ngx.now() * 1000)
          secret = ngx.md5(require("resty.random").bytes(32, true) .. device:read(16) .. math.random() .. ngx.now())
      }
      init_worker_by_lua_block {
          ngx.shared.seen:set("shared " .. secret, 1)
          ngx.shared.seen:set("random " .. require("resty.random").bytes(16, true), 1)
          ngx.shared.seen:set("device " .. device:read(16), 1)
      })lua",
                        "location / { content_by_lua_block { ngx.print(#ngx.shared.seen:get_keys(), ' ', "
                        "#ngx.worker.pids(), ' ', secret) } }",
                        {.main = "worker_processes 3;"}};
  const std::string first = gateway.get("/").body;
  EXPECT_THAT(first, StartsWith("7 3 "));
  ASSERT_EQ(gateway.control({"-s", "reload"}).status, 0);
  EXPECT_THAT(gateway.get("/").body, AllOf(StartsWith("14 3 "), Not(EndsWith(first.substr(4)))));
}

TEST(Lua, AnOpenWebSocketKeepsAnOldStateOnlyForValuesThatItsLogScriptWillRead) {
  const Backend backend{websocket_echo};
  const Gateway gateway{backend.upstream() + R"lua(lua_shared_dict notes 1m;
      init_by_lua_block { number = ngx.shared.notes:incr("loads", 1, 0) }
      exit_worker_by_lua_block { ngx.log(ngx.ERR, "state ", number, " ends in ", ngx.get_phase()) }
      log_by_lua_block { ngx.log(ngx.ERR, "logged ", ngx.var.own, " ", ngx.ctx.user, " in state ", number) })lua",
                        R"lua(location / {
          set $own $uri;
          access_by_lua_block { ngx.ctx.user = ngx.var.arg_user }
          proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; proxy_pass http://backend; })lua"};
  const auto open_and_reload = [&](const std::string& target) {
    HttpClient client = gateway.connect();
    client.send(serialize(websocket_request(target)));
    EXPECT_EQ(read_response_head(client).status, 101);
    EXPECT_EQ(read_websocket_frame(client), "hello");
    EXPECT_EQ(gateway.control({"-s", "reload"}).status, 0);
    return client;
  };
  HttpClient plain = open_and_reload("/plain");
  EXPECT_TRUE(gateway.logs_error("state 1 ends in exit_worker"));
  HttpClient named = open_and_reload("/named?user=ann");
  plain.send(websocket_frame("still", true));
  EXPECT_EQ(read_websocket_frame(plain), "echo: still");
  plain.close();
  EXPECT_TRUE(gateway.logs_error("logged /plain nil in state 3"));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr("state 2 ends")));
  named.close();
  EXPECT_TRUE(gateway.logs_error("logged /named ann in state 2"));
  EXPECT_TRUE(gateway.logs_error("state 2 ends"));
}

TEST(Lua, ScriptsReadTheErrorLog) {
  const Gateway gateway{
      "lua_capture_error_log 8k; init_by_lua_block { require('ngx.errlog').set_filter_level(ngx.ERR) }",
      R"lua(location / { content_by_lua_block {
      local errlog = require "ngx.errlog"
      for i = 1, 200 do errlog.raw_log(i % 2 == 0 and ngx.ERR or ngx.WARN, "line " .. i) end
      local lines = errlog.get_logs(1000)
      ngx.print(#lines < 300, " ", lines[1], " ", lines[#lines]:match("line %d+"), " ", #errlog.get_logs(), " ", errlog.get_sys_filter_level() >= ngx.ERR)
  } })lua"};
  EXPECT_EQ(gateway.get("/").body, "true 4 line 200 0 true");
}

TEST(Lua, AFaultStaysInItsRequest) {
  const Gateway gateway{"lua_max_memory 32m; lua_max_run_time 200ms;", hello + R"lua(
      location /error  { content_by_lua_block { local function deep() error("oops") end deep() } }
      location /pipe   { content_by_lua_block { require "ngx.pipe" } }
      location /gsub   { content_by_lua_block { local function f() return (("a"):gsub("a", f)) end f() } }
      location /retry  { content_by_lua_block { local function f() pcall(string.gsub, "a", "a", f) error("again") end f() } }
      location /quit   { content_by_lua_block { os.exit(1) } }
      location /loop   { content_by_lua_block { while true do pcall(function() while true do end end) end } }
      location /greedy { content_by_lua_block { local t = {} for i = 1, 1e9 do t[i] = ("x"):rep(9999) .. i end } }
      location /deep   { content_by_lua_block { local function f() return 1 + f() end f() } }
      location /wrapped { content_by_lua_block { local function f() return 1 + coroutine.wrap(f)() end f() } }
      location /cycle  { content_by_lua_block { local t = {} t[1] = t ngx.say(t) } }
      location /nested { content_by_lua_block { assert(ngx.location.capture("/nested").status == 200) } })lua"};
  const std::pair<const char*, const char*> faults[] = {
      {"/error", "oops; stack traceback"}, {"/pipe", "ngx.pipe is not supported"},
      {"/gsub", "C stack overflow"},       {"/retry", "again"},
      {"/gsub", "C stack overflow"},       {"/quit", "os.exit is not supported"},
      {"/loop", "lua_max_run_time"},       {"/greedy", "lua_max_memory"},
      {"/deep", "stack overflow"},         {"/cycle", "nested more than 100"},
      {"/nested", "nested more than 50"},  {"/wrapped", "nested more than 200"}};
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
