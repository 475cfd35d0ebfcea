#pragma once

#include <map>

#include "net/listener.hpp"
#include "pipeline/virtual_hosts.hpp"

namespace sluice {

// Every address that the configuration listens on.
class Addresses {
 public:
  void add(const VirtualServer& server, const Directive& block, Loader& loader);

  // Throws ConfigError if an address is for TLS and its default server is not.
  void check_certificates() const;

  // The sockets to bind. As in nginx, a wildcard's socket also serves the specific addresses on its port.
  std::vector<ListenSettings> sockets() const;
  // Finds the servers for a connection's local address. Returns null if the configuration does not listen there.
  const VirtualHosts* find(const Endpoint& local) const;
  std::vector<const VirtualHosts*> all() const {
    std::vector<const VirtualHosts*> hosts;
    for (const auto& [endpoint, entry] : entries_) hosts.push_back(&entry.hosts);
    return hosts;
  }

 private:
  struct Entry {
    ListenSettings settings;
    VirtualHosts hosts;
  };

  const Entry* wildcard_for(const Endpoint& endpoint) const;

  std::map<Endpoint, Entry> entries_;
};

}  // namespace sluice
