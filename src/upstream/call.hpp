#pragma once

#include <optional>
#include <string>

#include "sluice/http/codec.hpp"
#include "sluice/net/stream.hpp"

namespace sluice::upstream {

struct Failure {
  enum class Kind { error, timeout, invalid_head, out_of_resources };

  static Failure of(Io result, std::string_view doing, const Stream& stream);
  static Failure invalid(std::string_view cause);
  // The error that the client is sent.
  const Error& error() const;

  Kind kind;
  std::string cause;
  bool received_nothing = false;  // Not one byte of a reply arrived.
  bool was_refused = false;       // The server has said that it did not begin on the request.
};

inline constexpr int most_interim_replies = 16;

// One request to one server, and its reply. It knows nothing of the client, so the gateway's own requests use it too.
//
// The request is sent by a task of its own while the reply is read, because a server may answer before it has read
// everything.
class Call {
 public:
  virtual ~Call() = default;

  // Reads the next head, which may be a 1xx.
  virtual Task<std::optional<Failure>> receive_head(Arena& arena) = 0;
  virtual Response& head() = 0;
  // Decodes what has arrived of the body. Its views are valid until more is received.
  virtual Parsed take_body() = 0;
  // Whether more of the body has probably arrived already.
  virtual bool has_input() const = 0;
  // Reads more of the body if that needs no waiting, and returns whether it did.
  virtual bool try_receive_more() = 0;
  virtual Task<std::optional<Failure>> receive_more() = 0;

  virtual bool is_sending() const = 0;
  // Whether the body ended with a TLS connection that closed without close_notify.
  virtual bool may_be_cut_short() const { return false; }
  struct Traffic {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };
  virtual Traffic traffic() const = 0;
  // Why the request's body could not be read, if that is what ended the call.
  const std::optional<Error>& body_error() const { return body_error_; }

 protected:
  std::optional<Error> body_error_;
};

}  // namespace sluice::upstream
