#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/net/tls.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::redis {

struct Address {
  HostPort server;
  std::string shown;  // Messages show this text.
};

struct Login {
  std::string user;
  std::string password;
  std::int64_t database = 0;
};

// The settings of a `redis` block. They hold no pointers into the configuration, so clients keep them across reloads.
struct Settings {
  enum class Topology { standalone, sentinel, cluster };

  static void declare(Registry& registry);
  static Settings read(const Directive& block, Loader& loader);

  std::string name;
  Topology topology = Topology::standalone;
  std::vector<Address> addresses;  // These are the server, the sentinels, or the cluster's seed nodes.
  std::string master;
  Login login;
  Login sentinel_login;
  std::string prefix = "sluice:";
  Duration timeout{500};
  // If this is 0, writes wait for replicas only where a sale requires it.
  Duration replica_timeout{3000};
  bool allows_eviction = false;
  std::size_t connections = 1;
  std::optional<TlsContext> tls;
  std::string tls_name;
  std::string identity;
};

}  // namespace sluice::redis
