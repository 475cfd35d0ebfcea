#include "net/listener.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>

#include "net/loop_impl.hpp"
#include "net/socket_address.hpp"

namespace sluice {
namespace {

constexpr int accepts_per_turn = 64;
constexpr Duration pause_when_exhausted{100};

void set_option(const Descriptor& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

// A socket file that nobody listens on was left by a process that was killed.
void remove_if_stale(const Endpoint& endpoint) {
  struct stat status {};
  if (::stat(endpoint.path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return;
  if (!connect_blocking(endpoint) && errno == ECONNREFUSED) ::unlink(endpoint.path.c_str());
}

int duplicate(int descriptor) {
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
  if (copy < 0) throw_errno("cannot share a listener");
  return copy;
}

// This costs less than an accept that fails, for which the kernel makes and discards a socket.
bool has_backlog(int listener) {
  pollfd request{listener, POLLIN};
  return ::poll(&request, 1, 0) != 0;
}

std::string handover_name(const Endpoint& endpoint) { return "listen " + endpoint.text(); }

Descriptor open_socket(const ListenSettings& settings) {
  if (Descriptor inherited = handover::take(handover_name(settings.endpoint))) return inherited;
  const SocketAddress address{settings.endpoint};
  Descriptor socket{::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket) throw_errno("cannot listen on " + settings.shown);
  if (address.family() == AF_UNIX) {
    remove_if_stale(settings.endpoint);
  } else {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit this option.
    if (settings.fast_open_queue > 0) set_option(socket, IPPROTO_TCP, TCP_FASTOPEN, settings.fast_open_queue);
    if (settings.keepalive) set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    constexpr int options[] = {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT};
    for (std::size_t i = 0; settings.keepalive && i < std::size(options); ++i) {
      if (const int value = (*settings.keepalive)[i]; value > 0) set_option(socket, IPPROTO_TCP, options[i], value);
    }
  }
  if (settings.receive_buffer > 0) set_option(socket, SOL_SOCKET, SO_RCVBUF, settings.receive_buffer);
  if (settings.send_buffer > 0) set_option(socket, SOL_SOCKET, SO_SNDBUF, settings.send_buffer);
  if (address.family() == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, settings.ipv6_only ? 1 : 0);
  if (::bind(socket.get(), address.data(), address.size()) != 0 || ::listen(socket.get(), settings.backlog) != 0) {
    throw_errno("cannot listen on " + settings.shown);
  }
  // As in nginx, the folder's permissions say who may connect.
  if (address.family() == AF_UNIX) ::chmod(settings.endpoint.path.c_str(), settings.is_private ? 0600 : 0666);
  return socket;
}

}  // namespace

Listener::Listener(const ListenSettings& settings)
    : endpoint_(settings.endpoint), socket_(open_socket(settings)), offer_(handover_name(endpoint_), socket_) {}

Listener::~Listener() {
  if (!endpoint_.path.empty() && handover::is_primary()) ::unlink(endpoint_.path.c_str());
}

struct Acceptor::Socket : asio::basic_socket_acceptor<asio::generic::stream_protocol, Executor> {
  using basic_socket_acceptor::basic_socket_acceptor;
};

Acceptor::Acceptor(Loop& loop, std::shared_ptr<Listener> listener, OnConnection on_connection)
    : listener_(std::move(listener)),
      on_connection_(std::move(on_connection)),
      socket_(std::make_shared<Socket>(loop.impl().context.get_executor(),
                                       asio::generic::stream_protocol{SocketAddress{listener_->endpoint()}.family(), 0},
                                       duplicate(listener_->descriptor()))),
      back_off_(loop, [this] { watch(); }) {
  watch();
}

Acceptor::~Acceptor() = default;

void Acceptor::watch() {
  socket_->async_wait(Socket::wait_read, [this, alive = std::weak_ptr{socket_}](const boost::system::error_code&) {
    if (alive.expired()) return;
    try {
      if (accept_waiting()) return watch();
    } catch (const std::exception& exception) {
      log(Level::alert, "a new connection failed: {}", exception.what());
    }
    back_off_.set(pause_when_exhausted);
  });
}

// Asio's own accept cannot set close-on-exec atomically, and a client's socket must not leak into a child process.
bool Acceptor::accept_waiting() {
  for (int accepted = 0; accepted < accepts_per_turn; ++accepted) {
    sockaddr_storage storage{};
    auto* remote = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    Descriptor socket{::accept4(listener_->descriptor(), remote, &size, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (socket) {
      on_connection_(std::move(socket), endpoint_of(remote));
      if (!has_backlog(listener_->descriptor())) break;
    } else if (is_out_of_sockets(errno)) {
      const std::string cause = std::generic_category().message(errno);
      if (complaints_.allows()) log(Level::crit, "cannot accept connections: {}", cause);
      return false;
    } else if (errno == EAGAIN) {
      break;
    }
  }
  return true;
}

}  // namespace sluice
