#pragma once

#include <optional>

#include "sluice/http/error.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/reply_filter.hpp"

namespace sluice {

class Buffer;
class Stream;

// Part of a request's body, or the reason why there is no more.
struct BodyPiece {
  std::string_view data;  // The data is valid until the next read.
  bool last = false;
  std::optional<Error> error;
};

// A client's connection after it has switched from HTTP to another protocol.
struct RawClient {
  Stream& stream;
  Buffer& input;  // The buffer holds the bytes that have already arrived.
};

// One request's channel to its client: the source of its body and the end of its filter chain. Each protocol implements
// it, as do subrequests and background requests. The defaults suit a request that has no connection.
class ClientStream : public ReplySink {
 public:
  virtual Task<BodyPiece> read_body() { co_return BodyPiece{.last = true}; }
  // False if read_body() is known to have nothing to give yet.
  virtual bool has_body_input() const { return true; }
  // Whether a body that no handler has read must be read before the reply, to learn whether it is valid.
  virtual bool must_check_unread_body() const { return false; }
  virtual Task<std::optional<Error>> discard_body() { co_return std::nullopt; }

  // Sends a 1xx reply ahead of the final one, if the client can take it.
  virtual Task<bool> write_interim(const Response& /*head*/) { co_return true; }
  // The end of a reply may be held until the end of the loop's turn. Call this before work that could take long.
  virtual void send_held_output() {}

  // While this is on, a client that closes its connection cancels the request's task.
  virtual void cancel_if_client_leaves(bool /*cancels*/) {}
  // Completes `left` when the client closes its connection, instead of cancelling the request.
  virtual void notify_if_client_leaves(Completion<bool> /*left*/) {}
  // Hands over the raw connection, as after a 101. The connection closes when the handler ends.
  virtual std::optional<RawClient> take_over() { return std::nullopt; }
};

}  // namespace sluice
