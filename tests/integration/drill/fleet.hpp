#pragma once

#include <deque>
#include <random>
#include <set>

#include "support/database.hpp"
#include "support/harness.hpp"
#include "support/redis_cluster.hpp"

namespace sluice::test::drill {

inline constexpr int limit = 200;
inline constexpr int stock = 25;
inline constexpr const char* api_key = "key-of-the-drill";

/// Three gateways with every feature, and all that they depend on.
class Fleet {
 public:
  using Fault = void (Fleet::*)(const std::function<void()>& meanwhile);
  static const std::vector<std::pair<const char*, Fault>> faults;

  explicit Fleet(unsigned seed);

  [[nodiscard]] bool recovers() const;
  std::set<std::string> delivered_orders() const;
  std::string webhook() const { return "http://" + orders_.address(); }

  int gateways_killed = 0;

 private:
  enum class Role { primary, replica };

  std::string http() const;
  void serve(Call& call) const;
  RedisServer* any_node(Role role);

  void kill_gateway(const std::function<void()>& meanwhile);
  void freeze_gateway(const std::function<void()>& meanwhile);
  void reload(const std::function<void()>& meanwhile);
  void kill_node(const std::function<void()>& meanwhile);
  void freeze_node(const std::function<void()>& meanwhile);
  void swap_primary(const std::function<void()>& meanwhile);
  void flush_scripts(const std::function<void()>& meanwhile);
  void fill_memory(const std::function<void()>& meanwhile);
  void break_replies(const std::function<void()>& meanwhile);

  std::mt19937 random_;
  int reloads_ = 0;
  std::atomic<bool> breaks_replies_ = false;
  // No node is away for long enough to be replaced, since a failover is allowed to lose writes.
  RedisCluster redis_{{"--appendonly", "yes", "--cluster-node-timeout", "20000"}};
  Database database_;
  Backend backend_{[this](Call& call) { serve(call); }};
  Backend orders_;

 public:
  std::deque<Gateway> gateways;  ///< The first is never killed, so that its memory can be watched.
};

}  // namespace sluice::test::drill
