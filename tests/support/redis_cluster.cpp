#include "support/redis_cluster.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/ports.hpp"
#include "support/text.hpp"

namespace sluice::test {
namespace {

using std::to_string;

void await(const std::function<bool()>& condition, const char* what) {
  if (!eventually(condition, 2 * patience)) throw std::runtime_error{fmt::format("the cluster did not {}", what)};
}

}  // namespace

RedisCluster::RedisCluster(const std::vector<std::string>& arguments, Shape shape) {
  const int replicas = shape == Shape::with_replicas ? 3 : 0;
  for (int i = 0; i < 3 + replicas; ++i) {
    const std::string bus_port = to_string(free_port());
    std::vector<std::string> words{"--cluster-enabled",
                                   "yes",
                                   "--cluster-port",
                                   bus_port,
                                   "--cluster-node-timeout",
                                   replicas > 0 ? "1500" : "15000",
                                   "--repl-diskless-sync-delay",
                                   "0",
                                   "--cluster-replica-validity-factor",
                                   "0"};
    words.insert(words.end(), arguments.begin(), arguments.end());
    const RedisServer& node = nodes.emplace_back(words);
    node.command({"CLUSTER", "SET-CONFIG-EPOCH", to_string(i + 1)});
    if (i < 3) {
      node.command({"CLUSTER", "ADDSLOTSRANGE", to_string((i * 16384 + 2) / 3), to_string(((i + 1) * 16384 - 1) / 3)});
    }
    for (int j = 0; j < i; ++j) nodes[j].command({"CLUSTER", "MEET", "127.0.0.1", to_string(node.port()), bus_port});
  }
  for (int i = 0; i < replicas; ++i) {
    await([&] { return nodes[i + 3].client().try_command({"CLUSTER", "REPLICATE", id(i)}).type == '+'; }, "meet");
  }
  const auto is_ready = [replicas](const RedisServer& node) {
    return contains(node.command({"CLUSTER", "INFO"}).text, "cluster_state:ok") &&
           occurrences(node.command({"CLUSTER", "NODES"}).text, "slave") == static_cast<std::size_t>(replicas);
  };
  await([&] { return std::ranges::all_of(nodes, is_ready); }, "form");
  if (replicas > 0) synchronise();
}

std::string RedisCluster::block(std::string_view settings) const {
  return fmt::format("redis main {{ cluster {} {}; {} }}\n", nodes[0].address(), nodes.back().address(), settings);
}

int RedisCluster::slot_of(const std::string& key) const {
  return static_cast<int>(nodes[1].command({"CLUSTER", "KEYSLOT", key}).number());
}

void RedisCluster::synchronise() const {
  for (int i = 0; i < 3; ++i) {
    RedisClient client = nodes[i].client();
    // WAIT covers what its own connection has sent down the replication stream, and all before that.
    client.command({"FUNCTION", "FLUSH"});
    await([&] { return client.command({"WAIT", "1", "100"}).number() == 1; }, "replicate");
  }
}

void RedisCluster::begin_move(int slot, int from, int to) const {
  nodes[to].command({"CLUSTER", "SETSLOT", to_string(slot), "IMPORTING", id(from)});
  nodes[from].command({"CLUSTER", "SETSLOT", to_string(slot), "MIGRATING", id(to)});
}

void RedisCluster::move_keys(int slot, int from, int to, int most) const {
  RedisClient source = nodes[from].client();
  for (const RedisReply& key : source.command({"CLUSTER", "GETKEYSINSLOT", to_string(slot), to_string(most)}).items) {
    source.command({"MIGRATE", "127.0.0.1", to_string(nodes[to].port()), key.text, "0", "5000"});
  }
}

void RedisCluster::finish_move(int slot, int from, int to) const {
  move_keys(slot, from, to);
  const std::string owner = id(to);
  for (const int node : {to, from}) nodes[node].command({"CLUSTER", "SETSLOT", to_string(slot), "NODE", owner});
}

}  // namespace sluice::test
