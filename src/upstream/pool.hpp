#pragma once

#include <deque>
#include <memory>
#include <string>

#include "sluice/base/text.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/net/idle_pool.hpp"
#include "upstream/connection.hpp"
#include "upstream/http2_pool.hpp"
#include "upstream/selectors.hpp"

namespace sluice::upstream {

// One worker's connections to one group of servers.
class Pool {
 public:
  Pool(Loop& loop, std::shared_ptr<Group> group);

  Group& group() const { return *group_; }
  PeerSelector& selector() { return *selector_; }

  // Returns null if the server has no matching idle connection.
  std::unique_ptr<Connection> take_idle(std::size_t server, CodecFactory codec, std::string_view tls_identity);
  Task<Dialed> dial(std::size_t server, Duration timeout, const LocalAddress* from) {
    return dialers_[server].dial(timeout, from);
  }
  // Keeps a connection for reuse. Its request and its reply must both be complete.
  void keep(std::unique_ptr<Connection> connection, Instant now);

  // Returns null if no HTTP/2 connection to the server has room for another request.
  std::shared_ptr<Http2Connection> find_shared(std::size_t server, std::string_view tls_identity);
  Http2Pool& http2() { return http2_; }

 private:
  std::shared_ptr<Group> group_;
  std::unique_ptr<PeerSelector> selector_;
  std::deque<Dialer> dialers_;
  IdlePool<std::unique_ptr<Connection>> idle_;
  Http2Pool http2_;
};

// One worker's pools for servers that variables or a balancer name.
class DynamicPools {
 public:
  // Each server gets a group with the name and the settings of `pattern`, and with the resolver of its only server.
  DynamicPools(Loop& loop, Metrics& metrics, GroupSettings pattern, std::size_t most_pools)
      : loop_(loop), metrics_(metrics), pattern_(std::move(pattern)), most_pools_(most_pools) {}
  // `shown_name` is shown in place of an address that may hold a secret.
  std::shared_ptr<Pool> for_server(const HostPort& address, std::string_view shown_name);

 private:
  Loop& loop_;
  Metrics& metrics_;
  GroupSettings pattern_;
  std::size_t most_pools_;
  StringMap<std::shared_ptr<Pool>> pools_;
};

}  // namespace sluice::upstream
