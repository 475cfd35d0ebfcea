#include "net/socket_address.hpp"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>

#include <fmt/core.h>

namespace sluice {

SocketAddress::SocketAddress(const Endpoint& endpoint) {
  const auto store = [this](const auto& address) {
    std::memcpy(&storage_, &address, sizeof address);
    size_ = sizeof address;
  };
  if (endpoint.address.family == IpAddress::Family::v4) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
    std::memcpy(&address.sin_addr, endpoint.address.bytes.data(), 4);
    store(address);
  } else if (endpoint.address.family == IpAddress::Family::v6) {
    sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(endpoint.port)};
    std::memcpy(&address.sin6_addr, endpoint.address.bytes.data(), 16);
    store(address);
  } else {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::string path = endpoint.path;
    if (path.size() >= sizeof address.sun_path) {
      const std::filesystem::path full{path};
      folder_ = Descriptor{::open(full.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
      path = fmt::format("/proc/self/fd/{}/{}", folder_.get(), full.filename().string());
    }
    // A name that still does not fit leaves the address empty, which the kernel refuses.
    if (path.size() >= sizeof address.sun_path) {
      storage_.ss_family = AF_UNIX;
      return;
    }
    path.copy(address.sun_path, path.size());
    store(address);
  }
}

Endpoint endpoint_of(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    return {IpAddress::from_v4(&v4->sin_addr), ntohs(v4->sin_port)};
  }
  if (address->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
    return {IpAddress::from_v6(&v6->sin6_addr), ntohs(v6->sin6_port)};
  }
  return {};
}

Descriptor connect_blocking(const Endpoint& endpoint) {
  const SocketAddress address{endpoint};
  Descriptor socket{::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket || ::connect(socket.get(), address.data(), address.size()) != 0) return Descriptor{};
  return socket;
}

std::vector<Endpoint> resolve_blocking(const HostPort& server) {
  if (const std::optional<Endpoint> literal = server.endpoint()) return {*literal};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(server.host.c_str(), std::to_string(server.port).c_str(), &hints, &found) != 0) return {};
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = found; entry; entry = entry->ai_next) endpoints.push_back(endpoint_of(entry->ai_addr));
  ::freeaddrinfo(found);
  return endpoints;
}

}  // namespace sluice
