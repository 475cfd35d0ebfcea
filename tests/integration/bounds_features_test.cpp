// The features' limits from docs/bounds.md, each at its edge and just past it, under a memory cap.

#include <deque>
#include <set>

#include "support/bounds.hpp"
#include "support/links.hpp"

namespace sluice::test {
namespace {

std::string letters_of(std::size_t size) { return std::string(size, 'a'); }

// A label of a host name may not exceed 63 bytes.
std::string dotted_name_of(std::size_t size) { return repeat("aaaaaaaaa.", 30).substr(0, size - 1) + "a"; }

std::string comma_list_of(const std::string& pattern, std::size_t count) {
  return numbered("," + pattern, count).substr(1);
}

TEST(FeatureBounds, LoadingTakesEachLimitAndRefusesOneMore) {
  const TempDir prefix;
  const auto room = [](const std::string& options) {
    return "waiting_room_zone r " + options + "; server { location / { seckill_token sale=s user=a; } }";
  };
  const auto exporter = [](const std::string& text) { return "otel_exporter { endpoint 127.0.0.1:1; " + text + "; }"; };
  const auto certificate = [](const std::string& names) {
    return "acme_issuer i { uri https://127.0.0.1:1/; accept_terms_of_service; }"
           "server { listen 127.0.0.1:1 ssl; ssl_certificate $acme_certificate;"
           "ssl_certificate_key $acme_certificate_key; acme_certificate i " +
           names + "; }";
  };
  const auto page_of = [&](std::size_t size) {
    prefix.write("page", letters_of(size));
    return room("active=1 page=page");
  };
  const std::vector<std::pair<std::size_t, std::function<std::string(std::size_t)>>> limits{
      {255, [](auto n) { return "server {" + numbered("sub_filter a@ b;", n) + "}"; }},
      {4 * KiB, [](auto n) { return "server { sub_filter " + letters_of(n) + " b; }"; }},
      {1024 * MiB,
       [](auto n) {
         return fmt::format("server {{ location / {{ proxy_buffer_size {}; proxy_pass http://127.0.0.1:1; }} }}", n);
       }},
      {100'000, [&](auto n) { return exporter(fmt::format("batch_size {}", n)); }},
      {1000, [&](auto n) { return exporter(fmt::format("batch_count {}", n)); }},
      {100, [&](auto n) { return certificate(numbered(" n@.test", n)); }},
      {253, [&](auto n) { return certificate(dotted_name_of(n)); }},
      {3600,
       [](auto n) { return fmt::format("rate_limit_zone z key=a rate=1/s algorithm=token_bucket delay={}s;", n); }},
      {128,
       [](auto n) {
         return "shortlink_domains " + dotted_name_of(n) + "; server { location / { shortlink_create; } }";
       }},
      {64, [](auto n) { return "waiting_room_zone " + letters_of(n) + " active=1;"; }},
      {500'000, [&](auto n) { return room(fmt::format("active={}", n)); }},
      {1'000'000, [&](auto n) { return room(fmt::format("active=1 admit={}/1m", n)); }},
      {86'400, [&](auto n) { return room(fmt::format("active=1 admit=1/{}s", n)); }},
      {100'000'000, [&](auto n) { return room(fmt::format("active=1 max_waiting={}", n)); }},
      {7 * 86'400, [&](auto n) { return room(fmt::format("active=1 session={}s", n)); }},
      {7 * 86'400, [&](auto n) { return room(fmt::format("active=1 grace={}s", n)); }},
      {7 * 86'400, [&](auto n) { return room(fmt::format("active=1 sale=s claim_within={}s", n)); }},
      {128, [&](auto n) { return room("active=1 sale=" + letters_of(n)); }},
      {MiB, page_of},
      {128, [](auto n) { return "redis r { server 127.0.0.1:1; prefix " + letters_of(n) + "; }"; }}};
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

TEST(FeatureBounds, RequestsTakeEachLimitAndAreRefusedOneMore) {
  Gateway gateway{"access_log off; waiting_room_zone r active=1;", link_routes + R"(
      location = /room { waiting_room r; respond 200; }
      location = /keys { auth_consumer on; respond 200; }
      location = /sale { seckill_status sale=a; }
      location = /cors { cors ~^http://a+$; respond 200; })"};
  cap_memory(gateway);
  const auto consumer = [&](const std::string& body) { return gateway.admin("PUT", "consumers/ann", body); };
  const auto link = [&](const std::string& more) { return create(gateway, "url=http://a.test/&" + more); };
  const auto rule = [&](const std::string& query) {
    return link(R"(rules=[{"url":"http://a.test/","query":[)" + query + "]}]");
  };
  const auto items = [&](const std::string& sale, const std::string& members) {
    return gateway.admin("PUT", "sales/" + sale, R"({"items":{)" + members + "}}");
  };
  const auto room = [&](const std::string& body) { return gateway.admin("PATCH", "rooms/r", body); };
  const std::string code = shorten(gateway, "url=http://a.test/");
  const std::vector<std::pair<std::size_t, std::function<Response(std::size_t)>>> limits{
      {128, [&](auto n) { return gateway.admin("PUT", "consumers/" + letters_of(n), "{}"); }},
      {128, [&](auto n) { return consumer("plan=" + letters_of(n)); }},
      {32, [&](auto n) { return consumer("meta={" + comma_list_of(R"("m@":1)", n) + "}"); }},
      {4 * KiB, [&](auto n) { return consumer(R"(meta={"m":")" + letters_of(n - 1) + "\"}"); }},
      {64, [&](auto n) { return gateway.admin("POST", "tokens/" + letters_of(n), "role=read"); }},
      {32,
       [&](auto n) { return link("rules=[" + comma_list_of(R"({"url":"http://a.test/","query":"q@"})", n) + "]"); }},
      {256, [&](auto n) { return rule(comma_list_of(R"("q@")", n)); }},
      {256, [&](auto n) { return rule('"' + letters_of(n) + '"'); }},
      {16, [&](auto n) { return link("variants=[" + comma_list_of(R"({"url":"http://a.test/@"})", n) + "]"); }},
      {1'000'000, [&](auto n) { return link(fmt::format(R"(variants=[{{"url":"http://a.test/","weight":{}}}])", n)); }},
      {256, [&](auto n) { return link("password=" + letters_of(n)); }},
      {2048, [&](auto n) { return gateway.get(fmt::format("/api/qr?code={}&size={}", code, n)); }},
      {32, [&](auto n) { return gateway.admin("GET", "links?q=" + numbered("w@+", n)); }},
      {1000,
       [&](auto n) {
         return gateway.admin("POST", "link-bulk", R"({"delete":true,"ids":[)" + comma_list_of(R"("no@")", n) + "]}");
       }},
      {200, [&](auto n) { return items("many", comma_list_of(R"("i@":{"total":1})", n)); }},
      {64, [&](auto n) { return items("long", '"' + letters_of(n) + R"(":{"total":1})"); }},
      {500'000, [&](auto n) { return room(fmt::format(R"({{"active":{}}})", n)); }},
      {1'000'000, [&](auto n) { return room(fmt::format(R"({{"admit":"{}/1m"}})", n)); }},
      {86'400, [&](auto n) { return room(fmt::format(R"({{"admit":"1/{}s"}})", n)); }}};
  for (std::size_t i = 0; i < limits.size(); ++i) {
    const auto& [most, ask] = limits[i];
    SCOPED_TRACE(fmt::format("limit {}, of {}", i, most));
    EXPECT_EQ(ask(most).status, 200);
    EXPECT_TRUE(is_error(ask(most + 1), 400));
  }
  for (const std::size_t size : {512U, 513U}) {
    const Response response = gateway.get("/cors", {{"Origin", "http://" + letters_of(size - 7)}});
    EXPECT_EQ(response.header("Access-Control-Allow-Origin") != absent, size == 512);
  }
}

TEST(FeatureBounds, WhatAccumulatesIsRefusedOneMore) {
  // The private Redis would sync its file for each of a thousand tokens.
  const RedisServer redis;
  Gateway gateway{redis.block() + "access_log off;",
                  link_routes + "location = /keys { auth_consumer on; respond 200; }"};
  cap_memory(gateway);
  gateway.admin("PUT", "consumers/ann", "{}");
  const std::string code = shorten(gateway, "url=http://a.test/");
  const std::vector<std::tuple<int, int, std::function<Response(int)>>> limits{
      {32, 400, [&](int) { return gateway.admin("POST", "consumers/ann/keys"); }},
      {32, 400, [&](int n) { return gateway.admin("PATCH", "links/" + code, fmt::format("custom_code=name{}", n)); }},
      {1000, 409, [&](int n) { return gateway.admin("POST", fmt::format("tokens/t{}", n), "role=read"); }}};
  for (const auto& [most, refusal, add] : limits) {
    for (int n = 0; n < most; ++n) ASSERT_EQ(add(n).status, 200) << n << " of " << most;
    EXPECT_TRUE(is_error(add(most), refusal));
  }
}

TEST(FeatureBounds, ALongModelNameIsTruncated) {
  Gateway gateway{"access_log off;", "location / { llm_usage on; respond 200 $llm_model; }"};
  cap_memory(gateway);
  for (const std::size_t size : {256U, 257U})
    EXPECT_EQ(gateway.post("/", R"({"model":")" + letters_of(size) + "\"}").body, letters_of(256));
}

TEST(FeatureBounds, TooManyChangesToOneLinkAreNotBlamedOnRedis) {
  RedisServer redis;
  const std::string token = "the-token-of-this-test";
  const Gateway gateway{redis.block("timeout 20s;") + "admin_token " + token + ';',
                        link_routes + "location = /probe { respond 200; }"};
  shorten(gateway, "url=http://a.test/&custom_code=busy");
  redis.freeze();
  std::deque<HttpClient> clients;
  for (int i = 0; i < 60; ++i) {
    clients.emplace_back(gateway.connect())
        .start({"PATCH", "/admin/api/links/busy", {{"Authorization", "Bearer " + token}}, fmt::format("title=t{}", i)});
  }
  // The only worker has read the changes by the time that it answers this.
  gateway.get("/probe");
  redis.thaw();
  std::set<std::string> messages;
  for (HttpClient& client : clients) {
    if (const Response response = client.read_response(); response.status != 200)
      messages.insert(response.json("/msg"));
  }
  EXPECT_THAT(messages, ElementsAre("the link is being changed by too many requests at once"));
}

TEST(FeatureBounds, ScriptsThatOpenTooManyMysqlConnectionsGetErrorsAsValues) {
  const Backend silent{[](Call& call) { call.hold(); }};
  Gateway gateway{"", R"(location / { content_by_lua_block {
      local function connect()
        local db = require("resty.mysql"):new()
        db:set_timeout(500)
        return select(2, db:connect { host = "127.0.0.1", port = tonumber(ngx.var.arg_port), user = "a" })
      end
      local threads, failures = {}, 0
      for i = 1, 100 do threads[i] = ngx.thread.spawn(connect) end
      for _, thread in ipairs(threads) do
        local ok, cause = ngx.thread.wait(thread)
        if ok and cause then failures = failures + 1 end
      end
      ngx.print(failures) } })"};
  cap_memory(gateway);
  EXPECT_EQ(gateway.get(fmt::format("/?port={}", silent.port())).body, "100");
}

}  // namespace
}  // namespace sluice::test
