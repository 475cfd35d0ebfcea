#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/net/tls.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::redis {

struct Address {
  HostPort server;
  std::string shown;  // for messages
};

struct Login {
  std::string user;
  std::string password;
  std::int64_t database = 0;
};

// A `redis` block. It points into no configuration, so clients keep it across reloads.
struct Settings {
  enum class Topology { standalone, sentinel, cluster };

  static void declare(Registry& registry);
  static Settings read(const Directive& block, Loader& loader);

  std::string name;
  Topology topology = Topology::standalone;
  std::vector<Address> addresses;  // the server, the sentinels, or the cluster's seeds
  std::string master;
  Login login;
  Login sentinel_login;
  std::string prefix = "sluice:";
  Duration timeout{500};
  Duration replica_timeout{3000};  // with 0, replicas are awaited only where a sale asks
  bool allows_eviction = false;
  std::size_t connections = 1;
  std::optional<TlsContext> tls;
  std::string tls_name;
  std::string identity;
};

}  // namespace sluice::redis
