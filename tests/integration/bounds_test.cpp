// Limits from docs/bounds.md, each just past its edge and under a memory cap.

#include "support/bounds.hpp"

#include "support/links.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

TEST(Bounds, LoadingTakesEachLimitAndRefusesOneMore) {
  const TempDir prefix;
  const auto file_of = [&prefix](std::size_t size) {
    prefix.write("file", std::string(size, ' '));
    return std::string{"file"};
  };
  const auto in_location = [](const std::string& text) { return "server { location / { " + text + " } }"; };
  const std::vector<std::pair<std::size_t, std::function<std::string(std::size_t)>>> limits{
      {30, [](auto n) { return "server {" + numbered("location / {", n) + std::string(n + 1, '}'); }},
      {100'000, [&](auto n) { return repeat("include " + file_of(0) + ";", n); }},
      {MiB, [&](auto n) { return in_location("return 200 a${file:" + file_of(n) + "};"); }},
      {10, [](auto n) { return fmt::format("keepalive_timeout {}y;", n); }},
      {99, [](auto n) { return "server { location ~ " + repeat("(a)", n) + " {} }"; }},
      {1024, [](auto n) { return "upstream u {" + numbered("server 127.0.0.1:@;", n) + "}"; }},
      {10'000, [](auto n) { return fmt::format("upstream u {{ server 127.0.0.1 weight={}; }}", n); }},
      {16,
       [](auto n) {
         return numbered("rate_limit_zone z@ key=a rate=1/s;", n) + "rate_limit" + numbered(" z@", n) + ";";
       }},
      {1'000'000'000'000, [](auto n) { return fmt::format("rate_limit_zone z key=a rate={}/1d;", n); }},
      {100'000, [](auto n) { return fmt::format("rate_limit_zone z key=a rate={}/1d algorithm=sliding_log;", n); }},
      {MiB, [&](auto n) { return in_location("redis_script " + file_of(n) + ";"); }},
      {16 * MiB, [&](auto n) { return in_location("content_by_lua_file " + file_of(n) + ";"); }},
      {64 * MiB, [&](auto n) { return in_location("auth_key " + file_of(n) + ";"); }},
      {64 * MiB - 30, [&](auto n) { return "include " + file_of(n > 64 * MiB - 30 ? 64 * MiB : n) + ";"; }}};
  const auto test = [&](const std::string& http) {
    prefix.write("own.conf", "http {" + http + "}");
    const std::string cap = memory_cap == RLIM_INFINITY ? "unlimited" : std::to_string(memory_cap);
    return run({"prlimit", "--data=" + cap, sluice_binary(), "-t", "-p", prefix.path(), "-c", "own.conf"});
  };
  for (const auto& [most, text_with] : limits) {
    SCOPED_TRACE(text_with(1));
    const Outcome at_the_limit = test(text_with(most));
    EXPECT_EQ(at_the_limit.status, 0) << at_the_limit.err;
    const Outcome past = test(text_with(most + 1));
    EXPECT_EQ(past.status, 1);
    EXPECT_THAT(past.err, HasSubstr("own.conf:1"));
  }
}

TEST(Bounds, RequestsTakeEachLimitAndAreRefusedOneMore) {
  Gateway gateway{"access_log off; client_max_body_size 0; lua_max_memory 256m;", sale_routes + R"lua(
      location = /create   { shortlink_create; }
      location = /whole    { respond 200 "$json_a"; }
      location = /cached   { cache key=$arg_n ttl=1h; content_by_lua_block { ngx.print(("x"):rep(ngx.var.arg_n)) } }
      location = /threads  { content_by_lua_block { for _ = 1, ngx.var.arg_n do ngx.thread.spawn(ngx.sleep, 0) end } }
      location = /spawns   { content_by_lua_block {
          local function nest(n) if n > 0 then assert(ngx.thread.wait(ngx.thread.spawn(nest, n - 1))) end end
          nest(ngx.var.arg_n + 0) } }
      location = /wraps    { content_by_lua_block {
          local function nest(n) if n > 0 then coroutine.wrap(nest)(n - 1) end end
          nest(ngx.var.arg_n + 0) } }
      location = /tables   { content_by_lua_block { local t = 1 for _ = 1, ngx.var.arg_n do t = { t } end ngx.say(t) } }
      location = /captures { content_by_lua_block {
          local n = ngx.var.arg_n + 0
          if n > 0 then assert(ngx.location.capture("/captures?n=" .. n - 1).status == 200) end } }
      location = /pipeline { content_by_lua_block {
          local all = {} for i = 1, ngx.var.arg_n do all[i] = { "PING" } end
          assert(require("sluice").redis.pipeline(all)) } }
      location = /output   { content_by_lua_block { ngx.print(("x"):rep(ngx.var.arg_n)) } }
      location ~ ^/s/(.+)$ { shortlink_redirect $1; })lua"};
  cap_memory(gateway);
  put_sale(gateway, R"({"total":1000000000,"per_user":1000000000})");
  const auto text = [](std::size_t size) { return std::string(size, 'a'); };
  const auto with_n = [&](const char* path) {
    return [&, path](std::size_t n) { return gateway.get(fmt::format("{}?n={}", path, n)); };
  };
  const auto link = [&](const std::string& more) { return gateway.post("/create", "url=http://a.test/" + more); };
  const auto sale = [&](const std::string& id, const std::string& body) {
    return gateway.admin("PUT", "sales/" + id, body);
  };
  struct Limit {
    std::size_t most;
    int refusal;
    std::function<Response(std::size_t)> ask;
  };
  const std::vector<Limit> limits{
      {999, 400,
       [&](auto n) {
         return gateway.get("/status?sale=drop", Headers(n, {"A", "1"}));
       }},
      {16 * MiB, 413, [&](auto n) { return gateway.post("/whole", std::string(n, ' ')); }},
      {8 * KiB - 14, 400, [&](auto n) { return link(text(n)); }},
      {KiB, 400, [&](auto n) { return link("&title=" + text(n)); }},
      {32, 400, [&](auto n) { return link("&tags=" + numbered("t@,", n)); }},
      {128, 400, [&](auto n) { return link("&tags=" + text(n)); }},
      {999, 400, [&](auto n) { return link(numbered("&other@=", n)); }},
      {128, 400, [&](auto n) { return sale(text(n), R"({"total":1})"); }},
      {1'000'000'000, 400, [&](auto n) { return sale("other", fmt::format(R"({{"total":{}}})", n)); }},
      {30 * 86'400, 400, [&](auto n) { return sale("other", fmt::format(R"({{"hold_seconds":{}}})", n)); }},
      {256, 400, [&](auto n) { return claim(gateway, text(n)); }},
      {1024, 400, [&](auto n) { return claim(gateway, "ann", text(n)); }},
      {1'000'000, 400, [&](auto n) { return claim(gateway, "bob", "", static_cast<int>(n)); }},
      {4096, 500, with_n("/threads")},
      {100, 500, with_n("/spawns")},
      {200, 500, with_n("/wraps")},
      {100, 500, with_n("/tables")},
      {50, 500, with_n("/captures")},
      {10'000, 500, with_n("/pipeline")},
      {64 * MiB, 500, with_n("/output")}};
  for (std::size_t i = 0; i < limits.size(); ++i) {
    SCOPED_TRACE(fmt::format("limit {}, of {}", i, limits[i].most));
    EXPECT_EQ(limits[i].ask(limits[i].most).status, 200);
    EXPECT_TRUE(is_error(limits[i].ask(limits[i].most + 1), limits[i].refusal));
  }
  for (const std::size_t size : {MiB, MiB + 1}) {
    with_n("/cached")(size);
    EXPECT_EQ(with_n("/cached")(size).header("X-Cache"), size == MiB ? "HIT" : "MISS");
  }
}

TEST(Bounds, TenThousandSalesAreTheMost) {
  Gateway gateway{"access_log off; keepalive_requests 20000; admin_token the-token-of-this-test;", sale_routes};
  cap_memory(gateway);
  const auto put = [](HttpClient& client, int id) {
    return client.request({"PUT",
                           fmt::format("/admin/api/sales/{}", id),
                           {{"Authorization", "Bearer the-token-of-this-test"}},
                           R"({"total":1})"});
  };
  in_parallel(10, [&](int part) {
    HttpClient client = gateway.connect();
    for (int i = 0; i < 1000; ++i) ASSERT_EQ(put(client, part * 1000 + i).status, 200);
  });
  HttpClient client = gateway.connect();
  EXPECT_EQ(verdict(put(client, 10'000)), "409 too_many_sales");
  EXPECT_EQ(put(client, 1).status, 200);
}

TEST(Bounds, TenTimesTheUsualConfigurationFitsUnderTheCap) {
  std::string locations;
  for (int i = 0; i < 10'000; ++i) {
    locations +=
        fmt::format("location /{0}/ {{ rate_limit z{1}; content_by_lua 'ngx.print({0})'; }}\n", i, 1 + i % 1000);
  }
  Gateway gateway{numbered("rate_limit_zone z@ key=$remote_addr rate=1/1d;\n", 1000), locations};
  cap_memory(gateway);
  EXPECT_EQ(gateway.get("/9999/").body, "9999");
  EXPECT_EQ(gateway.get("/999/").status, 429);
  EXPECT_EQ(gateway.control({"-s", "reload"}).status, 0);
  EXPECT_LT(gateway.process().peak_rss(), 192 * MiB);
}

}  // namespace
}  // namespace sluice::test
