#pragma once

#include <vector>

#include "sluice/pipeline/request_body.hpp"
#include "sluice/upstream/settings.hpp"
#include "upstream/call.hpp"
#include "upstream/http2_connection.hpp"

namespace sluice::upstream {

// A call on one stream of a shared HTTP/2 connection. Ending it early resets only that stream.
class Http2Call final : public Call, private Http2Channel {
 public:
  // The reply's heads are kept in `arena`.
  Http2Call(std::shared_ptr<Http2Connection> connection, const CallLimits& limits, Arena& arena);
  ~Http2Call() override;

  // The body is `first`, and then whatever `rest` gives.
  void start(const Http2Fields& fields, const BodyPiece& first, RequestBody* rest);
  const Peer& peer() const { return connection_->peer(); }

  Task<std::optional<Failure>> receive_head(Arena& arena) override;
  Response& head() override { return head_; }
  Parsed take_body() override;
  bool has_input() const override { return input_size() > 0 || input_has_ended(); }
  bool try_receive_more() override { return has_input(); }
  Task<std::optional<Failure>> receive_more() override;
  bool is_sending() const override { return is_sending_; }
  Traffic traffic() const override { return {bytes_sent(), bytes_received_}; }

 private:
  void on_field(std::string_view name, std::string_view value) override;
  void on_fields_end() override;
  Task<> send_body(BodyPiece piece, RequestBody* rest);
  Failure failure(std::string_view doing, bool has_timed_out);

  std::shared_ptr<Http2Connection> connection_;
  const CallLimits& limits_;
  Arena& arena_;
  Response head_;
  Response arriving_head_;
  std::vector<Response> heads_;  // These have arrived, and receive_head() has given out the first `heads_taken_`.
  std::size_t heads_taken_ = 0;
  bool has_final_head_ = false;
  std::size_t field_bytes_ = 0;
  std::uint64_t bytes_received_ = 0;
  std::string trailers_;
  std::string_view fault_;
  bool is_sending_ = false;
  Task<> upload_;
};

}  // namespace sluice::upstream
