#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "features/proxy/balancer.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/net/dialer.hpp"

namespace sluice::features::proxy {

class UpstreamPool;

struct UpstreamConnection {
  UpstreamConnection(UpstreamPool& pool, std::size_t server_index, Dialed dialed, std::string_view tls);

  const std::size_t server;
  const Endpoint endpoint;
  const std::string address;  // as it may be shown
  // The settings and the name that TLS was started with, which a later request must share; empty without TLS.
  const std::string tls_identity;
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
  Balancer& balancer() { return balancer_; }

  // Null if the server has no such idle connection.
  Connection take_idle(std::size_t server, std::string_view tls_identity);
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
  Balancer balancer_;
  std::deque<Server> servers_;
  std::size_t idle_count_ = 0;
};

// One worker's pools for servers that a `proxy_pass` with variables names.
class DynamicPools {
 public:
  DynamicPools(Loop& loop, Metrics& metrics) : loop_(loop), metrics_(metrics) {}
  // `stand_in` is shown for an address that may hold a secret.
  std::shared_ptr<UpstreamPool> for_server(const HostPort& address, std::string_view stand_in);

 private:
  Loop& loop_;
  Metrics& metrics_;
  StringMap<std::shared_ptr<UpstreamPool>> pools_;
};

}  // namespace sluice::features::proxy
