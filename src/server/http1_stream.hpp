#pragma once

#include <optional>
#include <string>

#include "server/client_connection.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/net/stream.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/server_metrics.hpp"

namespace sluice {

// Serves HTTP/1.1 requests, one at a time. It holds everything that a request needs. A connection borrows it only for
// the length of a request, which keeps idle connections small.
class Http1Stream final : public ClientStream {
 public:
  enum class Ending {
    keep_alive,
    close,
    abort,   // The reply is unfinished, so the connection closes without close_notify.
    linger,  // More input may be on its way. Closing at once would reset the connection and lose the reply.
  };
  struct Outcome {
    Ending ending = Ending::close;
    Duration keepalive_timeout{0};
    Lingering lingering;
  };

  Http1Stream(Loop& loop, const ServerMetrics& metrics)
      : metrics_(metrics), end_hold_(loop, [this] { send_held_output(); }) {}

  Io try_receive(Stream& stream);
  std::string_view input() const { return input_.text(); }

  // Serves the request whose first bytes have been received.
  Task<Outcome> serve(ClientConnection& connection);
  // Prepares the stream for another connection. Call it after cancelling serve() too, so that the request is logged.
  void recycle();

  Task<BodyPiece> read_body() override;
  bool must_check_unread_body() const override { return !progress_.body_started && can_keep_alive(); }
  Task<std::optional<Error>> discard_body() override;
  Task<bool> write(Piece piece) override;
  Task<bool> write_file(FileRange range, bool last) override;
  Task<bool> write_interim(const Response& head) override;
  void copy_pending_output() override;
  void send_held_output() override;
  void cancel_if_client_leaves(bool cancels) override;
  void notify_if_client_leaves(Completion<bool> left) override;
  std::optional<RawClient> take_over() override;

 private:
  struct Progress {
    bool is_request = false;  // The input counts as a request, and must be logged.
    bool must_close = false;
    bool body_started = false;
    bool head_written = false;
    bool sends_body = true;
    bool reply_complete = false;
    bool keeps_alive = false;
    bool cancellable = false;
    bool is_taken_over = false;
    bool is_watched = false;  // A watch that notifies may still be set.
    std::uint64_t body_bytes = 0;
    std::optional<Error> body_error;
    BodyFramer framer;
  };

  Parsed parse_head();
  Task<Parsed> read_rest_of_head();
  std::optional<BodyPiece> parse_body();
  Task<std::optional<Error>> receive_more_body();
  Io try_write_unsent(bool ends_reply);
  Task<bool> send_file(FileRange range, bool last);
  void append_head(std::optional<std::uint64_t> whole_size);
  bool can_keep_alive() const;
  void watch_for_disconnect();
  void log_once();
  void finish();

  const ServerMetrics& metrics_;
  Deferred end_hold_;
  ClientConnection* connection_ = nullptr;
  Generation::Pin generation_;
  Buffer input_;
  std::string output_;
  // A write that is waiting has these two views left to send.
  std::string_view unsent_first_;
  std::string_view unsent_second_;
  MessageParser parser_;
  Progress progress_;
  Completion<bool> client_left_;
  Exchange exchange_{*this};
};

}  // namespace sluice
