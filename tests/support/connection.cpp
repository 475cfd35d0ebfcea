#include "support/connection.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>

#include <openssl/ssl.h>

namespace sluice::test {
namespace {

using Address = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Address parse_address(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    throw std::invalid_argument{"not an address: " + host};
  }
  return {found, ::freeaddrinfo};
}

Descriptor open_socket(const Address& address) {
  Descriptor socket{::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (!socket) throw_errno("socket");
  return socket;
}

template <class Value>
void set_option(const Descriptor& socket, int level, int name, const Value& value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

Descriptor connect_socket(int port, const Route& route) {
  const Address address = parse_address(route.to, port);
  Descriptor socket = route.from.empty() ? open_socket(address) : bind_socket(route.from, 0);
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = patience / 1s});  // bounds connect()
  if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) != 0) {
    throw_errno("connect to port " + std::to_string(port));
  }
  return socket;
}

}  // namespace

Descriptor bind_socket(const std::string& host, int port) {
  const Address address = parse_address(host, port);
  Descriptor socket = open_socket(address);
  if (port != 0) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0) throw_errno("bind " + host);
  return socket;
}

Connection::Connection(int port, const Route& route) : Connection{connect_socket(port, route)} {}

Connection::Connection(Descriptor accepted) : socket_{std::move(accepted)} {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

void Connection::start_tls(const std::string& name, const Certificate* own, bool offers_http2) {
  shake_hands(own, &name, offers_http2);
}
void Connection::accept_tls(const Certificate& own) { shake_hands(&own, nullptr); }

void Connection::shake_hands(const Certificate* own, const std::string* server_name, bool offers_http2) {
  std::signal(SIGPIPE, SIG_IGN);
  for (const int timeout : {SO_RCVTIMEO, SO_SNDTIMEO})
    set_option(socket_, SOL_SOCKET, timeout, timeval{.tv_sec = patience / 1s});
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context{SSL_CTX_new(TLS_method()), SSL_CTX_free};
  if (own != nullptr) {
    SSL_CTX_use_certificate_chain_file(context.get(), own->file.c_str());
    SSL_CTX_use_PrivateKey_file(context.get(), own->key.c_str(), SSL_FILETYPE_PEM);
  }
  tls_ = {SSL_new(context.get()), SSL_free};
  SSL_set_fd(tls_.get(), socket_.get());
  if (offers_http2) SSL_set_alpn_protos(tls_.get(), reinterpret_cast<const unsigned char*>("\2h2\10http/1.1"), 12);
  if (server_name != nullptr && !server_name->empty()) SSL_set_tlsext_host_name(tls_.get(), server_name->c_str());
  if ((server_name != nullptr ? SSL_connect : SSL_accept)(tls_.get()) != 1)
    throw ConnectionClosed{"the handshake failed"};
}

std::string Connection::tls_name() const {
  if (SSL_is_server(tls_.get()) == 1) {
    const char* name = SSL_get_servername(tls_.get(), TLSEXT_NAMETYPE_host_name);
    return name != nullptr ? name : "";
  }
  std::array<char, 256> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(SSL_get0_peer_certificate(tls_.get())), NID_commonName, name.data(),
                            name.size());
  return name.data();
}

void Connection::send(std::string_view bytes) {
  if (!try_send(bytes)) throw ConnectionClosed{"the peer closed the connection during a write"};
}

bool Connection::try_send(std::string_view bytes) {
  has_sent_ = true;
  if (tls_) return bytes.empty() || SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size())) > 0;
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (errno != EAGAIN) {
      return false;
    } else if (!wait_for(POLLOUT, patience)) {
      throw TimedOut{"timed out writing"};
    }
  }
  return true;
}

void Connection::send_split(std::string_view bytes, std::size_t at) {
  send(bytes.substr(0, at));
  pace();
  send(bytes.substr(at));
}

std::string Connection::read_some(std::size_t limit) { return unread_.empty() ? receive(limit) : take(limit); }

std::string Connection::read_exactly(std::size_t size) {
  while (unread_.size() < size) fill();
  return take(size);
}

std::string Connection::read_line() {
  while (unread_.find('\n') == std::string::npos) fill();
  std::string line = take(unread_.find('\n') + 1);
  if (!line.ends_with("\r\n")) throw ProtocolError{"a line ends in a bare LF: " + line};
  line.resize(line.size() - 2);
  return line;
}

std::string Connection::read_to_end() {
  std::string all;
  for (std::string piece = read_some(); !piece.empty(); piece = read_some()) all += piece;
  return all;
}

bool Connection::readable(Duration timeout) { return !unread_.empty() || wait_for(POLLIN, timeout); }

bool Connection::closed_by_peer() {
  if (!readable(patience)) return false;
  if (unread_.empty()) unread_ = receive(4096);
  return unread_.empty();
}

void Connection::shutdown_write() { ::shutdown(socket_.get(), SHUT_WR); }

void Connection::reset() {
  set_option(socket_, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
  close();
}

bool Connection::wait_for(short event, Duration timeout) {
  if (tls_ && event == POLLIN && SSL_pending(tls_.get()) > 0) return true;
  pollfd entry{.fd = socket_.get(), .events = event};
  return ::poll(&entry, 1, static_cast<int>(timeout.count())) > 0;
}

std::string Connection::receive(std::size_t limit) {
  if (!wait_for(POLLIN, patience)) throw TimedOut{"timed out reading, after: " + unread_.substr(0, 200)};
  std::array<char, 1 << 16> buffer;
  limit = std::min(limit, buffer.size());
  const ssize_t size = tls_ ? SSL_read(tls_.get(), buffer.data(), static_cast<int>(limit))
                            : ::recv(socket_.get(), buffer.data(), limit, 0);
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

std::string Connection::take(std::size_t size) {
  std::string taken = unread_.substr(0, size);
  unread_.erase(0, size);
  return taken;
}

void Connection::fill() {
  const std::string piece = receive(4096);
  if (piece.empty()) throw ConnectionClosed{"the peer closed the connection, after: " + unread_.substr(0, 200)};
  unread_ += piece;
}

}  // namespace sluice::test
