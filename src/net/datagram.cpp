#include "sluice/net/datagram.hpp"

#include <sys/socket.h>

#include "net/socket_address.hpp"
#include "sluice/net/readiness.hpp"

namespace sluice {

Io DatagramSocket::outcome(bool succeeded) {
  if (!succeeded) last_errno_ = errno;
  return succeeded ? Io::ok : Io::failed;
}

Io DatagramSocket::connect(const Endpoint& peer, const LocalAddress* from) {
  const SocketAddress address{peer};
  socket_ = Descriptor{::socket(address.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  bool is_ready = static_cast<bool>(socket_);
  if (is_ready && address.family() == AF_UNIX) {
    // The peer can answer only a socket that has a name, which this asks the kernel to choose.
    const sockaddr unnamed{.sa_family = AF_UNIX};
    is_ready = ::bind(socket_.get(), &unnamed, sizeof unnamed.sa_family) == 0;
  } else if (is_ready && from) {
    const SocketAddress local{from->endpoint};
    is_ready = ::bind(socket_.get(), local.data(), local.size()) == 0;
  }
  return outcome(is_ready && ::connect(socket_.get(), address.data(), address.size()) == 0);
}

Io DatagramSocket::send(std::string_view datagram) {
  return outcome(::send(socket_.get(), datagram.data(), datagram.size(), MSG_NOSIGNAL) >= 0);
}

Task<Io> DatagramSocket::receive(Buffer& into, Duration timeout) {
  constexpr std::size_t largest_datagram = 64 * 1024;
  for (const Instant deadline = Clock::now() + timeout;;) {
    const bool is_ready = co_await wait_until_ready(loop_, socket_.get(), false, deadline);
    if (!is_ready) co_return Io::timed_out;
    const ssize_t count = ::recv(socket_.get(), into.prepare(largest_datagram).data(), largest_datagram, 0);
    if (count > 0) into.commit(count);
    if (count >= 0 || errno != EAGAIN) co_return outcome(count >= 0);
  }
}

std::string DatagramSocket::failure() const { return std::generic_category().message(last_errno_); }

}  // namespace sluice
