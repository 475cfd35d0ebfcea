#pragma once

#include <optional>

#include "sluice/base/address.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/http/error.hpp"

namespace sluice {
class Exchange;
}

namespace sluice::upstream {

// One choice of a server. A Balancer reads the first three fields, and may set the rest.
struct Balancing {
  int last_status = 0;           // This is 0 before the first try.
  bool has_last_failed = false;  // This is false if the server only answered with a status that is passed over.
  std::size_t most_more_tries = 0;

  std::optional<HostPort> server;  // If this stays absent, the upstream's own method chooses.
  std::string tls_name;
  std::optional<Endpoint> local_address;
  std::size_t more_tries = 0;
  std::optional<Duration> connect_timeout;
  std::optional<Duration> send_timeout;
  std::optional<Duration> read_timeout;
};

// Chooses the server for each try of a request. It is immutable and shared by all workers.
class Balancer {
 public:
  virtual ~Balancer() = default;
  // Returns the error that ends the request, if any.
  virtual std::optional<Error> choose(Exchange& exchange, Balancing& balancing) const = 0;
};

// A feature with this base has directives that balance an `upstream` block.
class Balancers {
 public:
  virtual ~Balancers() = default;
  // Returns null if the block has no such directive. It is called after the feature has compiled the http block.
  virtual std::shared_ptr<const Balancer> balancer_of(const Directive& upstream) = 0;
};

}  // namespace sluice::upstream
