#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/base/descriptor.hpp"

namespace sluice {

// An Endpoint as the kernel takes it. A Unix path too long for a socket address is reached through its open folder,
// so keep this object until the call that uses it has returned.
class SocketAddress {
 public:
  explicit SocketAddress(const Endpoint& endpoint);

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  int family() const { return storage_.ss_family; }

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
  Descriptor folder_;
};

// A Unix socket's path is left empty.
Endpoint endpoint_of(const sockaddr* address);

// Opens a blocking connection, for threads that have no loop. On failure, the result is empty and errno is set.
Descriptor connect_blocking(const Endpoint& endpoint);

inline bool is_out_of_sockets(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

// Asks the system for the server's addresses, and waits for the answer. Call it only while a configuration loads.
std::vector<Endpoint> resolve_blocking(const HostPort& server);

}  // namespace sluice
