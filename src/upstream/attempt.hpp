#pragma once

#include "upstream/forward.hpp"
#include "upstream/http2_call.hpp"
#include "upstream/record.hpp"
#include "upstream/serial_call.hpp"

namespace sluice::upstream {

// What is worked out once about a request, before its first attempt.
struct Prepared {
  Record& record;
  BodyPiece first_piece{.last = true};
  RequestFraming framing;
  std::string_view tls_name;
  std::string_view tls_identity;
  std::optional<LocalAddress> local_address;
  // A balancer may change these three before each attempt.
  Pool* pool = nullptr;
  Duration connect_timeout{};
  CallLimits limits;
};

// One try at a client's request on one server: it gets a connection, makes the call, and relays the reply.
class Attempt {
 public:
  Attempt(const Forwarding& request, const Prepared& prepared, std::size_t server);
  Attempt(const Attempt&) = delete;
  ~Attempt();

  // Takes an idle connection, and returns whether there was one. With `must_be_open`, a system call checks the socket.
  bool reuse_connection(bool must_be_open);
  Task<std::optional<Failure>> connect();
  // Sends the request, and reads the reply's first head.
  Task<std::optional<Failure>> start_call();
  // After a 1xx head, forwards the interim replies that the client should get, and reads up to the final head.
  Task<std::optional<Failure>> pass_interim_replies();
  // The result is absent unless the reply broke off, or the client's request did.
  Task<std::optional<Failure>> relay_reply();

  const Response& head() const { return call_->head(); }
  // Logs what the server has sent for the error log. The result is present if that makes the reply invalid.
  std::optional<Failure> check_diagnostics();
  std::string_view address() const;
  // The error is present if the client, and not the server, caused the failure.
  std::optional<Error> client_error() const;

 private:
  Task<std::optional<Failure>> dial(Stream& stream, Peer& peer);
  Task<std::optional<Failure>> connect_serial();
  Task<std::optional<Failure>> connect_shared();
  Task<std::optional<Failure>> open_shared();
  void start_http2_call();
  void record_addresses(const Dialed& dialed);
  void record_traffic();
  void adopt_head();
  Task<> switch_protocols();

  const Forwarding& request_;
  const Prepared& prepared_;
  Pool& pool_;
  std::size_t server_;
  std::size_t try_index_;
  bool head_keeps_alive_ = false;
  bool client_has_gone_ = false;
  std::unique_ptr<Connection> connection_;
  std::optional<SerialCall> serial_call_;  // This follows the connection, so that its upload is cancelled first.
  std::unique_ptr<Http2Call> http2_call_;
  Call* call_ = nullptr;  // This is whichever of the two has started.
};

}  // namespace sluice::upstream
