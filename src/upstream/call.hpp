#pragma once

#include <optional>
#include <string>

#include "sluice/pipeline/request_body.hpp"
#include "sluice/upstream/settings.hpp"
#include "upstream/connection.hpp"

namespace sluice::upstream {

struct Failure {
  enum class Kind { error, timeout, invalid_head, out_of_resources };

  static Failure of(Io result, std::string_view doing, const Stream& stream);
  // The error that the client is sent.
  const Error& error() const;

  Kind kind;
  std::string cause;
  bool received_nothing = false;  // Not one byte of a reply arrived.
};

// One request and its reply on one connection. It knows nothing of the client, so the gateway's own requests use it
// too.
//
// The request is sent by a task of its own while the reply is read, because a server may answer before it has read
// everything.
class Call {
 public:
  // Starts to send the request, whose head must be in the connection's output. The body is `first`, and then whatever
  // `rest` gives. `rest` may be null if the first piece is the last.
  Call(Connection& connection, const CallLimits& limits, const BodyPiece& first, RequestBody* rest);

  // Reads the next head, which may be a 1xx, into the connection.
  Task<std::optional<Failure>> receive_head(Arena& arena);
  // Decodes what has arrived of the body. Its views are valid until receive_more().
  Parsed take_body();
  // Reads more of the body if that needs no waiting, and returns whether it did.
  bool try_receive_more();
  Task<std::optional<Failure>> receive_more();

  bool is_sending() const { return upload_.running(); }
  // Whether the body ended with a TLS connection that closed without close_notify.
  bool may_be_cut_short() const { return is_closed_ && connection_.stream.closed_without_notice(); }
  // Whether the connection can take another request. Call it after the whole reply has been read.
  bool is_reusable() const;
  // Why the request's body could not be read, if that is what ended the call.
  const std::optional<Error>& body_error() const { return body_error_; }

 private:
  Task<> send(std::string_view first, std::string_view second, bool last, RequestBody* rest);
  bool has_given_up() const { return body_error_ || (send_result_ == Io::timed_out && !has_final_head_); }
  Duration read_timeout() const;

  Connection& connection_;
  const CallLimits& limits_;
  std::optional<Error> body_error_;
  Io send_result_ = Io::ok;
  Io read_result_ = Io::would_block;  // try_receive_more() leaves the end of the input here for receive_more().
  int interim_replies_ = 0;
  bool has_final_head_ = false;
  bool is_closed_ = false;
  Task<> upload_;
};

}  // namespace sluice::upstream
