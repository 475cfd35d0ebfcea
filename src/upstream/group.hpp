#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/net/resolver.hpp"
#include "sluice/upstream/server_list.hpp"

namespace sluice::upstream {

struct GroupSettings {
  enum class Method { round_robin, random, random_two, least_conn, hash, consistent_hash, ip_hash };

  struct Server {
    HostPort address;
    std::string shown;
    bool secret = false;  // The address is secret, so even the IP address that it resolves to is hidden.
    Resolver resolver;
    int weight = 1;
    int max_fails = 1;  // If this is 0, failures are not counted.
    Duration fail_timeout{10'000};
    int max_conns = 0;
    bool backup = false;
    bool down = false;
  };

  // Spells out every setting, so that an unchanged upstream keeps its connections across a reload.
  std::string identity() const;
  // A server's name, which stays the same when the upstream's other servers and settings change.
  std::string name_of(std::size_t server) const { return name + ' ' + servers[server].address.text(); }

  std::string name;
  std::vector<Server> servers;
  std::size_t most_idle = 256;
  std::uint64_t requests_per_connection = 1000;
  Duration idle_timeout{60'000};
  Duration longest_use{3'600'000};
  Method method = Method::round_robin;
};

// One server's state, shared by all workers. As in nginx, `max_fails` failures within `fail_timeout` make the server
// unavailable for that long, and then one request tries it.
class ServerState {
 public:
  ServerState(const GroupSettings::Server& settings, bool is_alone)
      : is_down(settings.down), settings_(settings), counts_failures_(settings.max_fails > 0 && !is_alone) {}

  bool usable() const;
  // Whether status reports show the server as up.
  bool up() const { return !is_down && *failing_checks == 0 && !latest_failed_; }
  int active() const { return active_.load(std::memory_order_relaxed); }

  int failures() const { return failures_; }
  void begin_request();
  void end_request() { active_.fetch_sub(1, std::memory_order_relaxed); }
  void note_success();
  // Records a failure, and returns whether it makes the server unavailable.
  bool note_failure();

  std::atomic<bool> is_down;
  std::shared_ptr<std::atomic<int>> failing_checks = std::make_shared<std::atomic<int>>();

 private:
  bool has_failed_enough() const {
    return counts_failures_ && failures_.load(std::memory_order_relaxed) >= settings_.max_fails;
  }

  const GroupSettings::Server& settings_;
  const bool counts_failures_;
  std::atomic<int> active_{0};
  std::atomic<int> failures_{0};
  std::atomic<bool> latest_failed_{false};
  std::atomic<Instant> counted_since_{};
  std::atomic<Instant> aside_until_{};
};

// What all workers share of one upstream.
struct Group final : ServerList {
  struct Point {
    std::uint32_t hash;
    std::uint32_t server;
  };

  Group(GroupSettings given, Metrics& metrics);

  std::vector<Server> list() const override;
  void set_down(std::size_t server, bool is_down) override { servers.at(server).is_down = is_down; }

  const GroupSettings settings;
  std::deque<ServerState> servers;
  std::vector<Point> ring;  // Only consistent hashing uses the ring.
  std::shared_ptr<Counter> requests;
  std::shared_ptr<Counter> failures;
  std::shared_ptr<Histogram> times;
};

}  // namespace sluice::upstream
