#pragma once

#include <memory>
#include <string_view>

#include "sluice/upstream/protocol.hpp"
#include "sluice/upstream/server_list.hpp"
#include "sluice/upstream/settings.hpp"

// How a feature hands requests to the upstream layer.
namespace sluice::upstream {

// Where one request is sent.
struct Destination {
  // The authority as a Host field would have it. This is $proxy_host.
  std::string_view host_header() const;

  std::string_view authority;  // This is "host:port", an upstream's name or "unix:PATH".
  bool secure = false;
};

// The servers that one location sends its requests to.
class Target {
 public:
  virtual ~Target() = default;
  // Tries the servers until one answers, and relays its reply. The arguments must outlive the task.
  virtual Task<Verdict> forward(Exchange& exchange, const Destination& destination, const Protocol& protocol,
                                const Settings& settings) const = 0;
};

// Makes the targets of locations. Get it from upstreams(). `pass` is the location's directive, such as `proxy_pass`.
class Upstreams {
 public:
  virtual ~Upstreams() = default;
  // Makes the target for an authority with no variables, which names an `upstream` block or else a server's address.
  virtual std::shared_ptr<const Target> fixed_target(const Argument& authority, bool secure, RouteBuilder& route) = 0;
  // Makes the target for a directive whose variables give each request's authority.
  virtual std::shared_ptr<const Target> variable_target(const Directive& pass, RouteBuilder& route) = 0;
  // The `upstream` blocks by name. Call it no earlier than Feature::compile().
  virtual std::map<std::string, std::shared_ptr<ServerList>> server_lists() const = 0;
};

inline Upstreams& upstreams(const Loader& loader) { return *loader.providers<Upstreams>().front(); }

}  // namespace sluice::upstream
