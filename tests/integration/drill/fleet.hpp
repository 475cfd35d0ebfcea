#pragma once

#include <array>
#include <deque>
#include <random>
#include <set>

#include "integration/drill/site.hpp"
#include "support/database.hpp"
#include "support/php_fpm.hpp"
#include "support/redis_cluster.hpp"

namespace sluice::test::drill {

/// The first reply below 500.
Response answered(const Gateway& gateway, const Request& request);

/// Three gateways with every feature, and all that they depend on.
class Fleet {
 public:
  using Fault = void (Fleet::*)(const std::function<void()>& meanwhile);
  static const std::vector<std::pair<const char*, Fault>> faults;

  explicit Fleet(unsigned seed);

  void inject(int step, Fault fault, const std::function<void()>& meanwhile);
  [[nodiscard]] bool recovers() const;
  Response admin(std::string method, const std::string& route, std::string body = "") const;

  Application application;
  std::set<int> steps_with_a_kill;
  std::set<int> steps_that_may_break_connections;
  const std::array<int, 3> tls_ports{free_port(), free_port(), free_port()};

 private:
  enum class Role { primary, replica };

  WholeFile configuration(std::size_t gateway) const;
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
  // No node is away for long enough to be replaced, since that may lose counts and clicks, which are checked exactly.
  RedisCluster redis_{{"--appendonly", "yes", "--cluster-node-timeout", "20000"}};
  Database database_;
  PhpServer php_;
  Authority authority_;
  Certificate certificate_ = authority_.issue("drill.test");

 public:
  std::deque<Gateway> gateways;  ///< The first is spared from being killed, and has one worker.
};

}  // namespace sluice::test::drill
