#include "support/ports.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <mutex>
#include <vector>

#include "support/connection.hpp"

namespace sluice::test {
namespace {

// Below the kernel's ephemeral range, so that no outgoing connection takes a port before its server binds it.
constexpr int first_port = 12000;
constexpr int port_count = 18000;

// An abstract socket name is a lock that works across users, needs no file and ends with its process.
Descriptor claim(int port) {
  Descriptor lock{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  if (!lock) throw_errno("socket");
  sockaddr_un address{.sun_family = AF_UNIX};
  ("sluice-test-port-" + std::to_string(port)).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (::bind(lock.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) lock.close();
  return lock;
}

bool can_bind(const std::string& host, int port) {
  try {
    bind_socket(host, port);
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace

int free_port() {
  static std::mutex mutex;
  static std::vector<Descriptor> claims;
  static int cursor = ::getpid() % port_count * 101;

  const std::lock_guard guard{mutex};
  for (int attempt = 0; attempt < port_count; ++attempt) {
    const int port = first_port + cursor++ % port_count;
    Descriptor lock = claim(port);
    if (!lock || !can_bind("127.0.0.1", port) || (has_ipv6_loopback() && !can_bind("::1", port))) continue;
    claims.push_back(std::move(lock));
    return port;
  }
  throw std::runtime_error{"no free port"};
}

bool is_listening(int port) {
  try {
    const Connection probe{port};
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

bool has_ipv6_loopback() {
  static const bool present = can_bind("::1", 0);
  return present;
}

}  // namespace sluice::test
