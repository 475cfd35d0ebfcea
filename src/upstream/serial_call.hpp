#pragma once

#include "sluice/pipeline/request_body.hpp"
#include "sluice/upstream/settings.hpp"
#include "upstream/call.hpp"
#include "upstream/connection.hpp"

namespace sluice::upstream {

// A call that has a connection to itself, as in HTTP/1, FastCGI and uwsgi.
class SerialCall final : public Call {
 public:
  // Starts to send the request, whose head must be in the connection's output. The body is `first`, and then whatever
  // `rest` gives. `rest` may be null if the first piece is the last.
  SerialCall(Connection& connection, const CallLimits& limits, const BodyPiece& first, RequestBody* rest);

  Task<std::optional<Failure>> receive_head(Arena& arena) override;
  Response& head() override { return connection_.head; }
  Parsed take_body() override;
  bool has_input() const override { return connection_.stream.has_input(); }
  bool try_receive_more() override;
  Task<std::optional<Failure>> receive_more() override;
  bool is_sending() const override { return upload_.running(); }
  bool may_be_cut_short() const override {
    return is_closed_ && (connection_.codec->close_may_hide_failure() || connection_.stream.closed_without_notice());
  }

  Traffic traffic() const override { return traffic_; }

  // Whether the connection can take another request. Call it after the whole reply has been read.
  bool is_reusable() const;

 private:
  Task<> send(std::string_view first, std::string_view second, bool last, RequestBody* rest);
  bool has_given_up() const { return body_error_ || (send_result_ == Io::timed_out && !has_final_head_); }
  Duration read_timeout() const;

  Connection& connection_;
  const CallLimits& limits_;
  Io send_result_ = Io::ok;
  Io read_result_ = Io::would_block;  // try_receive_more() leaves the end of the input here for receive_more().
  Traffic traffic_;
  int interim_replies_ = 0;
  bool has_received_ = false;
  bool has_final_head_ = false;
  bool is_closed_ = false;
  Task<> upload_;
};

}  // namespace sluice::upstream
