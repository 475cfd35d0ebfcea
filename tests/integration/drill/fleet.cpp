#include "integration/drill/fleet.hpp"

#include "sluice/crypto.hpp"
#include "sluice/text.hpp"
#include "support/json.hpp"

namespace sluice::test::drill {
namespace {

// Each route below /echo answers with the number that it is given.
const std::string routes = R"conf(
    location = /echo/proxy  { auth_key keys; proxy_pass http://backend; }
    location = /echo/cache  { cache key=$arg_n ttl=300ms stale=1s; proxy_pass http://backend; }
    location = /echo/redis  { redis_script echo.lua key=$arg_n; }
    location = /echo/mysql  { mysql_query db "SELECT ? AS n" $arg_n single; }
    location = /echo/lua    { content_by_lua_block {
        local reply = require("sluice").redis.call("ECHO", ngx.var.arg_n)
        if not reply then return ngx.exit(503) end
        ngx.print('{"data":"', reply, '"}')
    } }
    location = /strict  { rate_limit strict; respond 200; }
    location = /lenient { rate_limit lenient; respond 200; }
    location = /claim   { seckill_token sale=$arg_sale user=$arg_user; }
    location = /confirm { seckill_confirm sale=$arg_sale user=$arg_user token=$arg_token; }
    location = /create  { shortlink_create; }
    location ~ "^/s/(\w+)$" { shortlink_redirect $1; })conf" +
                           observed;

bool is_replica(const RedisServer& node) { return node.command({"ROLE"}).items.at(0).text == "slave"; }

bool is_sound(const RedisServer& node) {
  RedisClient client = node.client();
  return contains(client.try_command({"CLUSTER", "INFO"}).text, "cluster_state:ok") &&
         !contains(client.try_command({"INFO", "replication"}).text, "master_link_status:down");
}

}  // namespace

const std::vector<std::pair<const char*, Fleet::Fault>> Fleet::faults{
    {"a gateway is killed", &Fleet::kill_gateway},           {"a gateway is frozen", &Fleet::freeze_gateway},
    {"the configuration reloads", &Fleet::reload},           {"a Redis node is killed", &Fleet::kill_node},
    {"a Redis node is frozen", &Fleet::freeze_node},         {"a replica takes over", &Fleet::swap_primary},
    {"scripts are flushed", &Fleet::flush_scripts},          {"Redis is full", &Fleet::fill_memory},
    {"the backend dies in mid-reply", &Fleet::break_replies}};

Fleet::Fleet(unsigned seed) : random_(seed) {
  const GatewayOptions options{.files = {{"keys", "drill " + to_hex(sha256(api_key))}, {"echo.lua", "return KEYS[1]"}}};
  for (int i = 0; i < 3; ++i) gateways.emplace_back(http(), routes, options);
}

std::string Fleet::http() const {
  return fmt::format(R"({} {} {} access_log off; admin_token the-token-of-the-drill;
      rate_limit_zone strict key=$arg_n rate={}/1d on_error=deny;
      rate_limit_zone lenient key=$arg_n rate={}/1d;)",
                     redis_.block(fmt::format("timeout {}ms;", 300 + reloads_ % 2)),
                     database_.block("timeout 10s; connections 1;"), backend_.upstream(), limit, limit);
}

void Fleet::serve(Call& call) const {
  const std::string& target = call.request.target;
  const std::string reply =
      serialize(Response{.body = fmt::format(R"({{"data":"{}"}})", target.substr(target.find('=') + 1))});
  if (!breaks_replies_) return call.send(reply);
  call.send(reply.substr(0, reply.size() - 3));
  call.close();
}

bool Fleet::recovers() const {
  return eventually([this] { return std::ranges::all_of(redis_.nodes, is_sound); }, 2 * patience);
}

std::set<std::string> Fleet::delivered_orders() const {
  std::set<std::string> tokens;
  for (const Request& request : orders_.requests()) tokens.insert(json_at(request.body, "/id"));
  return tokens;
}

RedisServer* Fleet::any_node(Role role) {
  while (true) {
    RedisServer& node = redis_.nodes[random_() % redis_.nodes.size()];
    if (is_replica(node) == (role == Role::replica)) return &node;
  }
}

void Fleet::kill_gateway(const std::function<void()>& meanwhile) {
  Gateway& gateway = gateways[1 + random_() % 2];
  EXPECT_EQ(gateway.stop(SIGKILL), 128 + SIGKILL);
  ++gateways_killed;
  meanwhile();
  gateway.start();
}

void Fleet::freeze_gateway(const std::function<void()>& meanwhile) {
  Process& process = gateways[random_() % 3].process();
  process.freeze();
  meanwhile();
  process.thaw();
}

void Fleet::reload(const std::function<void()>& meanwhile) {
  ++reloads_;
  for (const Gateway& gateway : gateways) EXPECT_EQ(gateway.reload(http(), routes).status, 0);
  meanwhile();
}

void Fleet::kill_node(const std::function<void()>& meanwhile) {
  RedisServer* node = any_node(Role::primary);
  node->kill();
  meanwhile();
  node->start();
}

void Fleet::freeze_node(const std::function<void()>& meanwhile) {
  RedisServer* node = any_node(Role::primary);
  node->freeze();
  meanwhile();
  node->thaw();
}

void Fleet::swap_primary(const std::function<void()>& meanwhile) {
  RedisServer* node = any_node(Role::replica);
  node->command({"CLUSTER", "FAILOVER"});
  meanwhile();
  const auto has_taken_over = [&] {
    return !is_replica(*node) && std::ranges::count_if(redis_.nodes, is_replica) == 3;
  };
  // Redis gives up after 5 s, as it does when the others have voted on this shard too recently.
  for (int tries = 0; tries < 10 && !eventually(has_taken_over, 6s); ++tries)
    node->client().try_command({"CLUSTER", "FAILOVER"});
  EXPECT_TRUE(has_taken_over());
}

void Fleet::flush_scripts(const std::function<void()>& meanwhile) {
  for (const RedisServer& node : redis_.nodes) node.command({"SCRIPT", "FLUSH"});
  meanwhile();
}

void Fleet::fill_memory(const std::function<void()>& meanwhile) {
  for (const RedisServer& node : redis_.nodes) node.command({"CONFIG", "SET", "maxmemory", "1"});
  meanwhile();
  for (const RedisServer& node : redis_.nodes) node.command({"CONFIG", "SET", "maxmemory", "0"});
}

void Fleet::break_replies(const std::function<void()>& meanwhile) {
  breaks_replies_ = true;
  meanwhile();
  breaks_replies_ = false;
}

}  // namespace sluice::test::drill
