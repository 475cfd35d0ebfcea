#pragma once

#include "http/http2_request_head.hpp"
#include "server/client_connection.hpp"
#include "sluice/net/http2_channel.hpp"
#include "sluice/pipeline/server_metrics.hpp"

namespace sluice {

class Http2Connection;

// One request on an HTTP/2 connection. A worker reuses these objects, and an idle connection holds none.
class Http2Stream final : public ClientStream, public Http2Channel {
 public:
  explicit Http2Stream(const ServerMetrics& metrics) : metrics_(metrics) {}

  void begin(Http2Connection& connection, std::int32_t stream_id);
  // Starts the request, or cancels it if its client has gone. Returns whether the stream is ready for recycle().
  bool advance();
  // Cancels and logs the request if it is still running, and readies the object for another.
  void recycle();

  Task<BodyPiece> read_body() override;
  bool has_body_input() const override { return input_size() > 0 || input_has_ended() || is_closed(); }
  Task<bool> write(Piece piece) override;
  Task<bool> write_interim(const Response& head) override;
  void copy_pending_output() override { copy_borrowed_output(); }
  void cancel_if_client_leaves(bool cancels) override;
  void notify_if_client_leaves(Completion<bool> left) override;

  // The connection keeps these for its lists.
  std::size_t position = 0;
  bool is_due = false;

 private:
  enum class State { receiving_head, has_head, running, logged };
  struct Progress {
    State state = State::receiving_head;
    bool head_written = false;
    bool sends_body = false;
    bool reply_complete = false;
    bool cancellable = false;
    bool has_large_window = false;
    std::size_t trailer_bytes = 0;
    std::uint64_t body_bytes = 0;
    std::optional<Error> error;
  };

  void on_field(std::string_view name, std::string_view value) override;
  void on_fields_end() override;
  void on_closed() override;

  Task<> serve();
  std::optional<Error> admit_request();
  void submit_head(const Piece& first);
  void submit_grpc_error();
  void break_off();
  Task<> refuse_rest_of_body();
  void end_request();

  const ServerMetrics& metrics_;
  Http2Connection* connection_ = nullptr;
  Generation::Pin generation_;
  const VirtualHosts* hosts_ = nullptr;
  Http2RequestHead head_;
  Progress progress_;
  Completion<bool> client_left_;
  Exchange exchange_{*this};
  Task<> task_;
};

}  // namespace sluice
