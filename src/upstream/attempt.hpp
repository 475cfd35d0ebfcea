#pragma once

#include "upstream/call.hpp"
#include "upstream/forward.hpp"
#include "upstream/record.hpp"

namespace sluice::upstream {

// What is worked out once about a request, before its first attempt.
struct Prepared {
  Record& record;
  BodyPiece first_piece{.last = true};
  RequestFraming framing;
  std::string_view tls_name;
  std::string_view tls_identity;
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

  const Response& head() const { return connection_->head; }
  std::string_view address() const;
  // The error is present if the client, and not the server, caused the failure.
  std::optional<Error> client_error() const;

 private:
  void adopt_head();
  Task<> switch_protocols();

  const Forwarding& request_;
  const Prepared& prepared_;
  std::size_t server_;
  bool head_keeps_alive_ = false;
  bool client_has_gone_ = false;
  std::unique_ptr<Connection> connection_;
  std::optional<Call> call_;  // The call is declared after the connection, so that its upload is cancelled first.
};

}  // namespace sluice::upstream
