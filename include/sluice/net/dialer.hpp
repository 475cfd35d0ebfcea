#pragma once

#include <memory>
#include <string>

#include "sluice/base/address.hpp"
#include "sluice/net/resolver.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

struct Dialed {
  Stream stream;  // The stream is empty on failure.
  Endpoint endpoint;
  bool timed_out = false;
  bool is_local_failure = false;  // This process could not open a socket, so the server is not at fault.
  std::string failure;
  std::vector<Endpoint> failed_before;  // These addresses were tried before `endpoint`.
  bool has_endpoint = false;            // This is false if the name has no address.
};

// Opens connections to one server. A name's addresses are cached for their time to live and used in rotation. If an
// address fails, the next is tried.
class Dialer {
 public:
  Dialer(Loop& loop, HostPort server, Resolver resolver = {});
  Dialer(const Dialer&) = delete;
  ~Dialer();

  // The timeout covers the lookup and every address.
  Task<Dialed> dial(Duration timeout, const LocalAddress* from = nullptr);
  // Whether the server's name still resolves to this address, as far as is known. This starts a new lookup if one is
  // due.
  bool resolves_to(const Endpoint& endpoint);
  Loop& loop() const { return loop_; }
  const HostPort& server() const { return server_; }

 private:
  class Addresses;

  Loop& loop_;
  HostPort server_;
  std::unique_ptr<Addresses> addresses_;
  std::size_t turn_ = 0;
};

}  // namespace sluice
