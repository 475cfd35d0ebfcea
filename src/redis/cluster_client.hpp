#pragma once

#include <map>
#include <vector>

#include "redis/client.hpp"
#include "redis/pool.hpp"
#include "redis/slots.hpp"

namespace sluice::redis {

// The client for Redis Cluster. Each node has its own pool, and so its own circuit breaker.
class ClusterClient final : public Client {
 public:
  ClusterClient(Loop& loop, const std::shared_ptr<const Deployment>& deployment);

  std::vector<std::string> routing_key_per_primary() const override;
  int shard_of(std::string_view key) const override { return slot_of(key); }
  bool available(std::string_view key) const override;
  Task<ConnectResult> open_dedicated() override;
  Task<std::uint64_t> memory_limit(std::string_view key) override;
  void report(nlohmann::json& status) const override;

 private:
  struct Node : std::enable_shared_from_this<Node> {
    Node(ClusterClient& client, const Address& address);

    Dialer dialer;
    Pool pool;
    bool is_seed = false;
    int slots = 0;
  };

  Task<RedisResult> route(const RedisWords& command, std::string_view key, Durability* durability) override;
  Task<PrimaryStatus> query_primary_status() const;
  Node& node_at(const Address& address);
  // Returns the next available node in round-robin order, or an unavailable node if all are down.
  std::shared_ptr<Node> any_node();
  void assign(int slot, Node* node);
  int slots_served() const;
  Task<> refresh_map_periodically();
  Task<> refresh_map();

  std::map<HostPort, std::shared_ptr<Node>> nodes_;  // A call in flight also owns its node.
  std::vector<Node*> owners_;                        // This holds each slot's node, or null if that is unknown.
  std::size_t turn_ = 0;
  Instant map_due_;
  Task<> refresh_task_;
};

}  // namespace sluice::redis
