#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "sluice/dialer.hpp"
#include "sluice/metrics.hpp"
#include "sluice/text.hpp"
#include "sluice/wire.hpp"

namespace sluice::features::proxy {

struct UpstreamSettings {
  struct Server {
    HostPort address;
    std::string shown;
    bool secret = false;  // so not even the address that it resolves to is shown
  };

  // Spells out every setting, so that an unchanged upstream keeps its connections across a reload.
  std::string identity() const;

  std::string name;
  std::vector<Server> servers;
  std::size_t most_idle = 256;
  std::uint64_t requests_per_connection = 1000;
  Duration idle_timeout{60'000};
};

// What all workers share of one upstream.
struct Upstream {
  Upstream(UpstreamSettings given, Metrics& metrics);

  const UpstreamSettings settings;
  std::shared_ptr<Counter> requests;
  std::shared_ptr<Counter> failures;
  std::vector<std::atomic<bool>> failing;  // by server: whether its latest attempt failed
};

class UpstreamPool;

struct UpstreamConnection {
  UpstreamConnection(UpstreamPool& pool, std::size_t server_index, Stream connected, std::string address_text);

  const std::size_t server;
  const std::string address;
  Stream stream;
  Timer idle_timer;
  Buffer input;
  std::string output;
  MessageParser parser;
  Response reply;
  std::uint64_t requests = 0;
};

// One worker's connections to one upstream.
class UpstreamPool {
 public:
  using Connection = std::unique_ptr<UpstreamConnection>;

  UpstreamPool(Loop& loop, std::shared_ptr<Upstream> upstream);

  Loop& loop() const { return loop_; }
  Upstream& upstream() const { return *upstream_; }
  std::size_t next_server() { return turn_++ % servers_.size(); }

  // Null if the server has no idle connection.
  Connection take_idle(std::size_t server);
  Task<Dialed> dial(std::size_t server, Duration timeout) { return servers_[server].dialer.dial(timeout); }
  // For a connection whose request and reply were both whole.
  void keep(Connection connection);
  void drop_idle(const UpstreamConnection& connection);

 private:
  struct Server {
    Server(Loop& loop, const HostPort& address) : dialer(loop, address) {}

    Dialer dialer;
    std::vector<Connection> idle;  // the warmest last
  };

  Loop& loop_;
  std::shared_ptr<Upstream> upstream_;
  std::deque<Server> servers_;
  std::size_t turn_ = 0;
  std::size_t idle_count_ = 0;
};

// One worker's pools for servers that a `proxy_pass` with variables names.
class DynamicPools {
 public:
  DynamicPools(Loop& loop, Metrics& metrics) : loop_(loop), metrics_(metrics) {}
  std::shared_ptr<UpstreamPool> for_server(const HostPort& address);

 private:
  Loop& loop_;
  Metrics& metrics_;
  StringMap<std::shared_ptr<UpstreamPool>> pools_;
};

}  // namespace sluice::features::proxy
