#include "integration/drill/fleet.hpp"

namespace sluice::test::drill {
namespace {

bool is_replica(const RedisServer& node) { return node.command({"ROLE"}).items.at(0).text == "slave"; }

bool is_sound(const RedisServer& node) {
  RedisClient client = node.client();
  return contains(client.try_command({"CLUSTER", "INFO"}).text, "cluster_state:ok") &&
         !contains(client.try_command({"INFO", "replication"}).text, "master_link_status:down");
}

}  // namespace

Response answered(const Gateway& gateway, const Request& request) {
  Response response;
  EXPECT_TRUE(eventually([&] { return (response = gateway.request(request)).status < 500; })) << request.target;
  return response;
}

const std::vector<std::pair<const char*, Fleet::Fault>> Fleet::faults{
    {"a gateway is killed", &Fleet::kill_gateway},           {"a gateway is frozen", &Fleet::freeze_gateway},
    {"the configuration reloads", &Fleet::reload},           {"a Redis node is killed", &Fleet::kill_node},
    {"a Redis node is frozen", &Fleet::freeze_node},         {"a replica takes over", &Fleet::swap_primary},
    {"scripts are flushed", &Fleet::flush_scripts},          {"Redis is full", &Fleet::fill_memory},
    {"the backend dies in mid-reply", &Fleet::break_replies}};

Fleet::Fleet(unsigned seed) : random_(seed) {
  for (std::size_t i = 0; i < tls_ports.size(); ++i) gateways.emplace_back(configuration(i), site_files());
}

WholeFile Fleet::configuration(std::size_t gateway) const {
  return one_server(
      fmt::format("{} {} {} {} {} http2 on; access_log /dev/null json; admin_token {};",
                  redis_.block(fmt::format("timeout {}ms;", 300 + reloads_ % 2)),
                  database_.block("timeout 10s; connections 1;"), application.directives(), php_.upstream(),
                  site_zones(), admin_token),
      fmt::format("listen 127.0.0.1:{} ssl; {} {}", tls_ports.at(gateway), certificate_.directives(), site_routes()),
      gateway == 0 ? "" : "worker_processes 2;");
}

void Fleet::inject(int step, Fault fault, const std::function<void()>& meanwhile) {
  if (fault == &Fleet::kill_gateway) steps_with_a_kill.insert(step);
  if (fault == &Fleet::kill_gateway || fault == &Fleet::break_replies) steps_that_may_break_connections.insert(step);
  (this->*fault)(meanwhile);
}

bool Fleet::recovers() const {
  return eventually([this] { return std::ranges::all_of(redis_.nodes, is_sound); }, 2 * patience);
}

Response Fleet::admin(std::string method, const std::string& route, std::string body) const {
  const Headers headers{{"Authorization", fmt::format("Bearer {}", admin_token)}};
  return answered(gateways[0], {std::move(method), "/admin/api/" + route, headers, std::move(body)});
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
  for (std::size_t i = 0; i < gateways.size(); ++i) EXPECT_EQ(gateways[i].reload(configuration(i)).status, 0);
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
  application.breaks_replies = true;
  meanwhile();
  application.breaks_replies = false;
}

}  // namespace sluice::test::drill
