// The libraries that OpenResty bundles, with nothing on the path. The scripts are in lua/libraries.lua.

#include <unistd.h>

#include "support/database.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

class LuaLibraries : public Test {
 protected:
  static void expect_to_pass(const std::string& name, int port = 0) {
    const Gateway gateway{
        fmt::format(R"(lua_shared_dict locks 100k; init_by_lua_block {{ checks = dofile("{}") }})",
                    source_path("tests/integration/lua/libraries.lua")),
        fmt::format("location / {{ content_by_lua_block {{ checks.{}({}) ngx.print('passed') }} }}", name, port)};
    EXPECT_EQ(gateway.get("/").body, "passed");
  }
};

TEST_F(LuaLibraries, Cjson) { expect_to_pass("cjson"); }
TEST_F(LuaLibraries, DigestsAndAes) { expect_to_pass("digests"); }
TEST_F(LuaLibraries, Lock) { expect_to_pass("lock"); }

TEST_F(LuaLibraries, Redis) {
  const RedisServer redis;
  expect_to_pass("redis", redis.port());
}

TEST_F(LuaLibraries, Mysql) {
  const Database database;
  expect_to_pass("mysql", database.port());
}

TEST_F(LuaLibraries, Memcached) {
  const int port = free_port();
  std::vector<std::string> command{"memcached", "-l", "127.0.0.1", "-p", std::to_string(port)};
  // Memcached refuses to stay root unless it is told to, and a change of user would keep it alive after the test.
  if (::geteuid() == 0) command.insert(command.end(), {"-u", "root"});
  const Process memcached{command};
  ASSERT_TRUE(eventually([&] { return is_listening(port); }));
  expect_to_pass("memcached", port);
}

TEST_F(LuaLibraries, Dns) {
  const int port = free_port();
  const Process dnsmasq{{"dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                         "--bind-interfaces", "--listen-address=127.0.0.1", fmt::format("--port={}", port),
                         "--address=/shop.test/192.0.2.7"}};
  ASSERT_TRUE(eventually([&] { return is_listening(port); }));
  expect_to_pass("dns", port);
}

TEST_F(LuaLibraries, ACopyOnThePathWins) {
  const Gateway gateway{
      R"(lua_package_path "$prefix/?.lua;;";)",
      R"(location / { content_by_lua_block { ngx.print(require "resty.mysql", require "cjson", type(require "ngx.ssl")) } })",
      {.files = {{"resty/mysql.lua", "return 'own '"},
                 {"cjson.lua", "return 'json '"},
                 {"ngx/ssl.lua", "error('this calls nginx')"}}}};
  EXPECT_EQ(gateway.get("/").body, "own json table");
}

}  // namespace
}  // namespace sluice::test
