#include "support/any_redis.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

class RedisCall : public AnyRedis {
 protected:
  std::string server = R"(
      location = /set    { redis_command SET $arg_key $http_x_value; }
      location = /get    { redis_command get $arg_key; }
      location = /length { redis_command LLEN $arg_key; }
      location = /script { redis_script own.lua key=$arg_key arg=$arg_value; }
      location = /broken { redis_script broken.lua key=$arg_key; }
      location /guarded {
          redis_guard flag.lua key=$arg_key status=402;
          respond 200 in;
          location /guarded/open { redis_guard off; respond 200 in; }
      })";
  Gateway gateway{block(),
                  server,
                  {.files = {{"own.lua", "return {KEYS[1], ARGV[1], 7, {false}, '\\255'}"},
                             {"broken.lua", "local fine = 1\r\nreturn redis.call('NO_SUCH_COMMAND', fine)\r\n"},
                             {"flag.lua", "return redis.call('GET', KEYS[1])"}}}};
};
SLUICE_ON_ANY_REDIS(RedisCall);

TEST_P(RedisCall, ACommandsArgumentsAreNeverSplit) {
  for (const std::string key : {"a", "b", "c"}) {
    EXPECT_TRUE(is_error(gateway.get("/get?key=" + key), 404));
    EXPECT_EQ(gateway.get("/set?key=" + key, {{"X-Value", "two \"words\" EX 1"}}).json("/data"), "OK");
    EXPECT_EQ(gateway.get("/get?key=" + key).json("/data"), "two \"words\" EX 1");
  }
  EXPECT_THAT(keys(), IsSupersetOf({"a", "b", "c"}));
  EXPECT_TRUE(is_error(gateway.get("/length?key=a"), 500));
  for (RedisServer* primary : primaries()) primary->kill();
  EXPECT_TRUE(is_error(gateway.get("/get?key=a"), 503));
}

TEST_P(RedisCall, AScriptOutlivesAFlushAndFollowsAReload) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(gateway.get("/script?key=k&value=v").json("/data"), R"(["k","v",7,[null],{"base64":"/w=="}])");
    for (const RedisServer* primary : primaries()) primary->command({"SCRIPT", "FLUSH"});
  }
  write_file(gateway.path("own.lua"), "return 'edited'");
  ASSERT_EQ(gateway.reload(block(), server).status, 0);
  EXPECT_EQ(gateway.get("/script?key=k").json("/data"), "edited");
}

TEST_P(RedisCall, AScriptsErrorIsLoggedWithItsFileAndLine) {
  const Response response = gateway.get("/broken?key=k");
  EXPECT_TRUE(is_error(response, 500));
  EXPECT_THAT(response.body, Not(HasSubstr("broken.lua")));
  EXPECT_TRUE(gateway.logs_error("broken.lua:2: "));
}

TEST_P(RedisCall, AGuardRefusesOnZeroOrNil) {
  EXPECT_TRUE(is_error(gateway.get("/guarded?key=k"), 402));
  EXPECT_EQ(gateway.get("/guarded/open?key=k").body, "in");
  gateway.get("/set?key=k", {{"X-Value", "0"}});
  EXPECT_EQ(gateway.get("/guarded?key=k").status, 402);
  gateway.get("/set?key=k", {{"X-Value", "1"}});
  EXPECT_EQ(gateway.get("/guarded?key=k").body, "in");
}

TEST(RedisCommand, ThatWouldDisturbTheSharedConnectionIsRefusedAtLoad) {
  const Gateway gateway{"", "return 200;"};
  for (const auto& [command, named] : Headers{{"BLPOP list 0", "blocks"},
                                              {"xread block 0 streams s 0", "blocks"},
                                              {"Select 1", "state"},
                                              {"$arg_command key", "variable"},
                                              {"EVAL $arg_code 0", "variable"},
                                              {R"("GET key")", "word of its own"}}) {
    gateway.write_config(one_server("", "location / { redis_command " + command + "; }"));
    EXPECT_THAT(gateway.control({"-t"}).err, HasSubstr(named)) << command;
  }
}

TEST(RedisGuard, IsChargedOnceThoughTheRequestIsRedirected) {
  const Gateway gateway{"",
                        R"(redis_guard count.lua key=n;
      location / { try_files /none @page; }
      location @page { redis_command GET n; })",
                        {.files = {{"count.lua", "return redis.call('INCR', KEYS[1])"}}}};
  EXPECT_EQ(gateway.get("/").json("/data"), "1");
  EXPECT_EQ(gateway.get("/").json("/data"), "2");
}

TEST(RedisGuard, DoesNotStandInForAnotherOnItsLine) {
  const Gateway gateway{"",
                        "redis_guard yes.lua key=n; redis_guard no.lua key=n; location / { respond 200; }",
                        {.files = {{"yes.lua", "return 1"}, {"no.lua", "return 0"}}}};
  EXPECT_EQ(gateway.get("/").status, 403);
}

}  // namespace
}  // namespace sluice::test
