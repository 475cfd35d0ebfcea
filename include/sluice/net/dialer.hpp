#pragma once

#include <memory>
#include <string>

#include "sluice/base/address.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

struct Dialed {
  Stream stream;  // empty on failure
  Endpoint endpoint;
  bool timed_out = false;
  bool is_own_fault = false;  // this process could not even open a socket
  std::string failure;
};

// Opens connections to one server. A name is resolved off the loop's thread and remembered for a while; its
// addresses take turns, and one that fails is passed over for the next.
class Dialer {
 public:
  Dialer(Loop& loop, HostPort server);
  ~Dialer();

  // The timeout covers the lookup and every address.
  Task<Dialed> dial(Duration timeout);
  // Whether the name still has this address, as far as is known. It looks the name up again when that is due.
  bool leads_to(const Endpoint& endpoint);
  const HostPort& server() const { return server_; }

 private:
  class Addresses;

  Loop& loop_;
  HostPort server_;
  std::shared_ptr<Addresses> addresses_;
  std::size_t turn_ = 0;
};

}  // namespace sluice
