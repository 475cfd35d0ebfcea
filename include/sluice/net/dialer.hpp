#pragma once

#include <memory>
#include <string>

#include "sluice/base/address.hpp"
#include "sluice/net/resolver.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

struct Dialed {
  Stream stream;  // empty on failure
  Endpoint endpoint;
  bool timed_out = false;
  bool is_own_fault = false;  // this process could not even open a socket
  std::string failure;
};

// Opens connections to one server. A name's addresses are remembered for their time to live. They take turns, and one
// that fails is passed over for the next.
class Dialer {
 public:
  Dialer(Loop& loop, HostPort server, Resolver resolver = {});
  Dialer(const Dialer&) = delete;
  ~Dialer();

  // The timeout covers the lookup and every address.
  Task<Dialed> dial(Duration timeout);
  // Whether the name still has this address, as far as is known. It looks the name up again when that is due.
  bool leads_to(const Endpoint& endpoint);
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
