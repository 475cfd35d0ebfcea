#pragma once

#include <string>

#include "sluice/base/buffer.hpp"
#include "sluice/base/descriptor.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

// A UDP socket, or a Unix datagram socket, that talks to one peer.
class DatagramSocket {
 public:
  explicit DatagramSocket(Loop& loop) : loop_(loop) {}

  Io connect(const Endpoint& peer, const LocalAddress* from);
  // This never waits. A datagram that the socket cannot take at once is a failure.
  Io send(std::string_view datagram);
  // Appends one datagram, which may be empty.
  Task<Io> receive(Buffer& into, Duration timeout);
  // The cause of the latest Io::failed.
  std::string failure() const;

 private:
  Io outcome(bool succeeded);

  Loop& loop_;
  Descriptor socket_;
  int last_errno_ = 0;
};

}  // namespace sluice
