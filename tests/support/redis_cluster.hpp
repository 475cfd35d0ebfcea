#pragma once

#include <deque>

#include "support/redis_server.hpp"

namespace sluice::test {

/// Three primaries, which are nodes 0 to 2, and a replica of each, which are nodes 3 to 5.
class RedisCluster {
 public:
  enum class Shape { with_replicas, without_replicas };

  explicit RedisCluster(const std::vector<std::string>& arguments = {}, Shape shape = Shape::with_replicas);

  /// Names two of the nodes.
  std::string block(std::string_view settings = "timeout 2s;") const;

  int slot_of(const std::string& key) const;
  /// The primary that was first given the slot.
  static int first_owner(int slot) { return slot * 3 / 16384; }
  /// Waits until each replica holds all that its primary does.
  void synchronise() const;

  // The three steps of moving a slot.
  void begin_move(int slot, int from, int to) const;
  void move_keys(int slot, int from, int to, int most = 10'000) const;
  void finish_move(int slot, int from, int to) const;

  std::deque<RedisServer> nodes;

 private:
  std::string id(int node) const { return nodes[node].command({"CLUSTER", "MYID"}).text; }
};

}  // namespace sluice::test
