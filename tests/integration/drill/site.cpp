#include "integration/drill/site.hpp"

#include "support/signer.hpp"
#include "support/websocket.hpp"

namespace sluice::test::drill {

std::string site_zones() {
  std::string zones = "rate_limit_zone slot key=$arg_n algorithm=concurrency max=1 lease=15s on_error=deny;";
  zones += fmt::format(R"(
      rate_limit_zone budget key=$consumer rate={}/300d cost={} settle=$upstream_http_x_data history=9d on_error=deny;)",
                       budget, reservation);
  zones += R"(
      rate_limit_zone tokens key=$consumer rate=1000000/300d cost=0 settle=$llm_total_tokens history=9d;
      limit_req_zone $arg_n zone=strict_nginx:1m rate=1r/m sync on_error=deny;
      proxy_cache_path pages keys_zone=pages:1m;)";
  for (const std::string& algorithm : algorithms) {
    zones += fmt::format(R"(
        rate_limit_zone strict_{0} key=$arg_n rate={1}/300d algorithm={0} on_error=deny;
        rate_limit_zone lenient_{0} key=$arg_n rate={1}/300d algorithm={0};)",
                         algorithm, limit);
  }
  return zones;
}

// Each route below /echo answers with the number that it is given.
std::string site_routes() {
  std::string routes = R"conf(
    location = /echo/proxy { auth_key keys; proxy_pass http://backend; }
    location = /echo/jwt   { auth_jwt drill; auth_jwt_key_file jwks; respond 200 '{"data":"$jwt_claim_sub"}'; }
    location = /echo/asked {
        auth_request /ask;
        auth_request_set $answer $upstream_http_x_data;
        respond 200 '{"data":"$answer"}';
    }
    location = /ask        { internal; proxy_pass http://backend$request_uri; }
    location = /echo/file  { root .; try_files /file$arg_n =404; }
    location = /echo/cache { cache key=$arg_n ttl=300ms stale=1s; proxy_pass http://backend; }
    location = /echo/redis { redis_guard echo.lua key=guard$arg_n; redis_script echo.lua key=$arg_n; }
    location = /echo/mysql { mysql_query db "SELECT ? AS n" $arg_n single; }
    location = /echo/lua   { content_by_lua_block {
        local reply = require("sluice").redis.call("ECHO", ngx.var.arg_n)
        if not reply then return ngx.exit(503) end
        ngx.print('{"data":"', reply, '"}')
    } }
    location = /echo/disk  { proxy_cache pages; proxy_cache_valid 1s; proxy_cache_lock on; proxy_pass http://backend; }
    location = /echo/php   { root .; include fastcgi.conf; rewrite ^ /echo.php break; fastcgi_pass php; }
    location = /echo/http2 { rewrite ^ /echo/fixed break; grpc_pass 127.0.0.1:@PORT@; }
    location = /echo/fixed { respond 200 '{"data":"$arg_n"}'; }
    location = /echo/balanced { proxy_pass http://balanced; }
    location = /echo/password {
        auth_basic drill;
        auth_basic_user_file users;
        cors https://a.test;
        mirror /ask;
        proxy_pass http://backend;
    }
    location = /echo/filtered {
        sub_filter_types *;
        sub_filter data DATA;
        body_filter_by_lua_block { ngx.arg[1] = ngx.arg[1]:upper() }
        proxy_pass http://backend;
    }
    location = /socket   { proxy_pass http://backend; }
    location = /document { cache key=document$arg_n ttl=1d; proxy_pass http://backend; }
    location = /slot     { rate_limit slot; proxy_pass http://backend; }
    location = /spend    {
        auth_consumer on;
        llm_usage on;
        rate_limit budget tokens;
        proxy_set_header X-Consumer $consumer;
        proxy_pass http://backend;
    }
    location = /claim    { seckill_token sale=$arg_sale user=$arg_user; }
    location = /basket   { seckill_token sale=$arg_sale user=$arg_user items=$json_items; }
    location = /confirm  { seckill_confirm sale=$arg_sale user=$arg_user token=$arg_token; }
    location = /cancel   { seckill_cancel sale=$arg_sale user=$arg_user token=$arg_token; }
    location = /order    {
        seckill_check sale=$arg_sale user=$arg_user token=$arg_token confirm;
        seckill_order_timeout 5s;
        proxy_pass http://backend;
    }
    location = /create   { shortlink_create; }
    location ~ "^/s/(\w+)$" { shortlink_redirect $1; })conf";
  routes += fmt::format(R"(
      location = /strict_nginx {{ limit_req zone=strict_nginx burst={} nodelay; limit_req_status 429; respond 200; }})",
                        limit - 1);
  for (const std::string& algorithm : algorithms) {
    for (const char* kind : {"strict", "lenient"})
      routes += fmt::format("\nlocation = /{0}_{1} {{ rate_limit {0}_{1}; respond 200; }}", kind, algorithm);
  }
  return routes + observed;
}

GatewayOptions site_files() {
  GatewayOptions options{.files = {{"keys", "drill " + sha256_hex(api_key)},
                                   {"jwks", fmt::format(R"({{"kty":"oct","k":"{}"}})", base64url(jwt_secret))},
                                   {"users", "ann:{PLAIN}secret"},
                                   {"echo.php", R"(<?php echo json_encode(["data" => $_GET["n"]]);)"},
                                   {"echo.lua", "return KEYS[1]"}}};
  for (int i = 0; i < files; ++i)
    options.files.emplace_back(fmt::format("file{}", i), fmt::format(R"({{"data":"{}"}})", i));
  return options;
}

std::string Application::directives() const {
  return backend_.upstream() + fmt::format(R"(
      upstream balanced {{
          server 127.0.0.1:1;
          balancer_by_lua_block {{ require("ngx.balancer").set_current_peer("127.0.0.1", {0}) }}
      }}
      otel_exporter {{ endpoint http://127.0.0.1:{0}/v1/traces; interval 1s; }}
      otel_trace 5%;
      otel_trace_context inject;)",
                                           backend_.port());
}

std::map<std::string, int> Application::orders() const {
  const std::scoped_lock lock{mutex_};
  return orders_;
}

std::set<std::string> Application::edited() const {
  const std::scoped_lock lock{mutex_};
  return edited_;
}

std::map<std::string, int> Application::spent() const {
  const std::scoped_lock lock{mutex_};
  return spent_;
}

int Application::most_in_a_slot() const {
  const std::scoped_lock lock{mutex_};
  return most_in_a_slot_;
}

void Application::serve(Call& call) {
  if (call.request.target == "/socket") return websocket_echo(call);
  const std::string data = answer(call.request);
  const std::string usage =
      call.request.target.starts_with("/spend")
          ? fmt::format(R"("usage":{{"prompt_tokens":0,"completion_tokens":{0},"total_tokens":{0}}},)", data)
          : "";
  const std::string reply = serialize(Response{.headers = {{"X-Data", data}, {"Content-Type", "application/json"}},
                                               .body = fmt::format(R"({{{}"data":"{}"}})", usage, data)});
  if (!breaks_replies) return call.send(reply);
  call.send(reply.substr(0, reply.size() - 3));
  call.close();
}

// The query's last value, and for a document its version too.
std::string Application::answer(const Request& request) {
  std::string value = request.target.substr(request.target.rfind('=') + 1);
  std::unique_lock lock{mutex_};
  if (request.target.starts_with("/order")) ++orders_[value];
  if (request.target.starts_with("/spend")) spent_[request.header("X-Consumer")] += std::stoi(value);
  if (request.target.starts_with("/slot")) {
    most_in_a_slot_ = std::max(most_in_a_slot_, ++in_slot_[value]);
    lock.unlock();
    pace(10ms);
    lock.lock();
    --in_slot_[value];
  }
  if (!request.target.starts_with("/document")) return value;
  if (request.method == "POST") edited_.insert(value);
  return value + (edited_.contains(value) ? " new" : " old");
}

}  // namespace sluice::test::drill
