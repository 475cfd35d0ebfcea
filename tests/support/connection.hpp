#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "support/certificates.hpp"
#include "support/descriptor.hpp"
#include "support/wait.hpp"

struct ssl_st;

namespace sluice::test {

/// The peer closed or reset the connection when more was expected of it.
struct ConnectionClosed : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The peer did nothing for as long as `patience`.
struct TimedOut : std::runtime_error {
  using runtime_error::runtime_error;
};

/// The peer broke the protocol.
struct ProtocolError : std::runtime_error {
  using runtime_error::runtime_error;
};

struct Route {
  std::string to = "127.0.0.1";
  std::string from;  ///< Any address of 127.0.0.0/8 makes a different client.
};

Descriptor bind_socket(const std::string& host, int port);

/// A raw, blocking TCP connection. Every call is bounded by `patience`.
class Connection {
 public:
  explicit Connection(int port, const Route& route = {});
  explicit Connection(Descriptor accepted);

  /// From here on, all is inside TLS. Both throw ConnectionClosed if the handshake fails. A client checks nothing.
  void start_tls(const std::string& name, const Certificate* own = nullptr, bool offers_http2 = false);
  void accept_tls(const Certificate& own);
  /// The name that the client sent, or the common name of the server's certificate.
  std::string tls_name() const;

  void send(std::string_view bytes);
  /// False if the peer has gone, which a server that refuses a request early may have.
  bool try_send(std::string_view bytes);
  /// Sends the two sides of `at` apart, so that the peer reads them apart.
  void send_split(std::string_view bytes, std::size_t at);

  /// Between 1 and `limit` bytes, or none at the end of the stream.
  std::string read_some(std::size_t limit = 1 << 18);
  std::string read_exactly(std::size_t size);
  /// Up to the next CRLF, which is dropped.
  std::string read_line();
  std::string read_to_end();

  /// Whether a read would return within `timeout`, with bytes or the end of the stream.
  bool readable(Duration timeout = 0ms);
  /// Waits for the peer's next move: true if it closes, false if it sends more or does nothing.
  [[nodiscard]] bool closed_by_peer();

  void shutdown_write();
  void close() { socket_.close(); }
  /// Closes with RST.
  void reset();

  bool is_open() const { return static_cast<bool>(socket_); }
  bool is_tls() const { return tls_ != nullptr; }
  bool has_sent() const { return has_sent_; }
  int descriptor() const { return socket_.get(); }

 private:
  bool wait_for(short event, Duration timeout);
  std::string receive(std::size_t limit);
  std::string take(std::size_t size);
  void fill();

  void shake_hands(const Certificate* own, const std::string* server_name, bool offers_http2 = false);

  Descriptor socket_;
  std::shared_ptr<ssl_st> tls_;
  std::string unread_;
  bool has_sent_ = false;
};

}  // namespace sluice::test
