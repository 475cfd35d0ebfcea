#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

// The `resolver` and `resolver_timeout` directives. The default value stands for the system's own settings.
struct Resolver {
  auto operator<=>(const Resolver&) const = default;
  // Two resolvers have the same text only if they are equal.
  std::string text() const;

  std::vector<HostPort> servers;
  std::optional<Duration> valid;  // If set, this replaces the time to live of every answer.
  Duration timeout{30'000};
  bool ipv4 = true;
  bool ipv6 = true;
};

struct Resolved {
  std::vector<IpAddress> addresses;  // The list is empty on failure.
  Duration time_to_live{};
  std::string failure;
  bool is_denied = false;  // The server answered that the name has no address.
};

// Looks a name up with c-ares, on the loop's own thread.
Task<Resolved> resolve(Loop& loop, std::string name, Resolver resolver);

}  // namespace sluice
