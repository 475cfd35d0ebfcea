// A script runs to its end, and leaves the request's body whole or fails it.
#include "support/config_check.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(LuaSafety, AScriptFinishesThoughItsClientLeft) {
  const Gateway gateway{"lua_shared_dict books 1m;", R"(
      location /move { content_by_lua_block { ngx.shared.books:set("state", "debited") ngx.sleep(3.5) ngx.shared.books:set("state", "credited") } }
      location /state { content_by_lua_block { ngx.print(ngx.shared.books:get("state") or "") } })"};
  HttpClient client = gateway.connect();
  client.start({.target = "/move"});
  ASSERT_TRUE(eventually([&] { return gateway.get("/state").body == "debited"; }));
  client.close();
  EXPECT_TRUE(eventually([&] { return gateway.get("/state").body == "credited"; }));
}

TEST(LuaSafety, AVariableKeepsTheBodyThatAScriptReplaced) {
  const Gateway gateway{"", R"(location / { set $old $request_body;
      content_by_lua_block { ngx.req.read_body() for i = 1, 3 do ngx.req.set_body_data(("x"):rep(#ngx.var.old)) end ngx.print(ngx.var.old) } })"};
  for (const std::string& body : {std::string{"short"}, repeat("a long body ", 100)})
    EXPECT_EQ(gateway.post("/", body).body, body);
}

TEST(LuaSafety, ARequestWhoseBodyWasHalfReadAndDroppedIsNotForwarded) {
  const Backend backend;
  const Gateway gateway{backend.upstream(), R"(location / {
      access_by_lua_block { local reader = ngx.thread.spawn(ngx.req.read_body) ngx.sleep(0.05) ngx.thread.kill(reader) }
      proxy_pass http://backend; })"};
  HttpClient client = gateway.connect();
  client.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nfirst");
  EXPECT_EQ(client.read_response().json("/error"), "body_lost");
  EXPECT_EQ(backend.connections(), 0);
}

TEST(LuaClosures, KeepTheirOwnRequestsLocalsAfterAnExit) {
  const Gateway gateway{"", R"lua(location / {
      access_by_lua_block { local user = ngx.var.arg_user ngx.ctx.whose = function() return user end ngx.exit(ngx.OK) }
      content_by_lua_block { local other = "other" ngx.print(ngx.ctx.whose(), " ", other) } })lua"};
  for (const std::string user : {"ann", "bob"}) EXPECT_EQ(gateway.get("/?user=" + user).body, user + " other");
}

}  // namespace
}  // namespace sluice::test
