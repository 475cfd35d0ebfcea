#include "upstream/http2_call.hpp"

#include <fmt/core.h>

namespace sluice::upstream {

Http2Call::Http2Call(std::shared_ptr<Http2Connection> connection, const CallLimits& limits, Arena& arena)
    : connection_(std::move(connection)), limits_(limits), arena_(arena) {
  connection_->add_request();
}

Http2Call::~Http2Call() {
  upload_ = {};
  detach();
  connection_->remove_request();
}

void Http2Call::start(const Http2Fields& fields, const BodyPiece& first, RequestBody* rest) {
  const bool has_body = !first.last || !first.data.empty();
  const std::int32_t stream_id = nghttp2_submit_request(connection_->native(), nullptr, fields.data(), fields.size(),
                                                        has_body ? data_provider() : nullptr, nullptr);
  if (stream_id < 0) throw std::runtime_error{fmt::format("cannot send the request: {}", nghttp2_strerror(stream_id))};
  attach(*connection_, stream_id);
  connection_->schedule_flush();
  if (has_body) upload_ = send_body(first, rest);
}

Task<> Http2Call::send_body(BodyPiece piece, RequestBody* rest) {
  is_sending_ = true;
  try {
    while (!piece.error) {
      queue_output(piece.data, piece.last, limits_.send_timeout);
      while (is_output_waiting()) co_await wait_for_output();
      if (piece.last || is_closed()) break;
      piece = co_await rest->read();
    }
    body_error_ = piece.error;
  } catch (const FileError&) {
    body_error_ = errors::body_lost;
  }
  is_sending_ = false;
  // The server must not take a request that was cut short for a whole one.
  if (body_error_) reset_stream(NGHTTP2_CANCEL);
  wake_reader();
}

void Http2Call::on_field(std::string_view name, std::string_view value) {
  if ((field_bytes_ += name.size() + value.size() + 4) > limits_.largest_head) fault_ = "the head is too large";
  if (!fault_.empty()) return;
  if (has_final_head_) return append_field(trailers_, name, value);
  if (name == ":status") {
    arriving_head_.status = parse_integer<int>(value).value_or(0);
    return;
  }
  arriving_head_.headers.add(arena_.keep(name), arena_.keep(value));
  if (name == "content-length") arriving_head_.content_length = parse_integer<std::uint64_t>(value);
}

void Http2Call::on_fields_end() {
  bytes_received_ += std::exchange(field_bytes_, 0);
  if (heads_.size() > most_interim_replies) fault_ = "too many interim replies";
  if (!fault_.empty()) return reset_stream(NGHTTP2_CANCEL);
  if (has_final_head_) return;
  has_final_head_ = arriving_head_.status >= 200;
  heads_.push_back(std::exchange(arriving_head_, {}));
}

Failure Http2Call::failure(std::string_view doing, bool has_timed_out) {
  if (!fault_.empty()) return Failure::invalid(fault_);
  if (has_timed_out || output_has_timed_out()) {
    // A connection on which nothing at all arrives may be dead, so later requests get a new one.
    if (Clock::now() - connection_->last_received() >= limits_.read_timeout) connection_->retire();
    return {Failure::Kind::timeout, fmt::format("{}: timed out", doing)};
  }
  if (close_code() == NGHTTP2_CONNECT_ERROR)
    return {.kind = Failure::Kind::error,
            .cause = fmt::format("{}: the connection was closed", doing),
            .was_refused = bytes_sent() == 0};
  return {.kind = Failure::Kind::error,
          .cause = fmt::format("{}: the stream was reset with {}", doing, nghttp2_http2_strerror(close_code())),
          .was_refused = close_code() == NGHTTP2_REFUSED_STREAM && heads_.empty()};
}

Task<std::optional<Failure>> Http2Call::receive_head(Arena& /*arena*/) {
  bool is_in_time = true;
  while (heads_taken_ == heads_.size() && !is_closed() && is_in_time) {
    // As in nginx, the wait for the reply's head starts when the request has been sent.
    is_in_time = co_await wait_for_input(is_sending_ ? Instant::max() : Clock::now() + limits_.read_timeout);
  }
  if (heads_taken_ < heads_.size()) {
    head_ = std::move(heads_[heads_taken_++]);
    co_return std::nullopt;
  }
  Failure cause = failure("no reply", !is_in_time);
  cause.received_nothing = heads_.empty() && close_code() == NGHTTP2_CONNECT_ERROR;
  co_return cause;
}

Parsed Http2Call::take_body() {
  if (!fault_.empty()) return {.error = errors::bad_request.saying(fault_)};
  bytes_received_ += input_size();
  return {.complete = input_has_ended(),
          .data = take_input(),
          .trailers = input_has_ended() ? trailers_ : std::string_view{}};
}

Task<std::optional<Failure>> Http2Call::receive_more() {
  std::uint64_t sent_before = bytes_sent();
  for (Instant deadline = Clock::now() + limits_.read_timeout; !has_input() && !is_closed();) {
    const bool is_in_time = co_await wait_for_input(deadline);
    if (is_in_time) continue;
    // A server may have nothing to say for as long as the client keeps sending.
    if (std::exchange(sent_before, bytes_sent()) == bytes_sent()) co_return failure("the reply was cut short", true);
    deadline = Clock::now() + limits_.read_timeout;
  }
  if (has_input()) co_return std::nullopt;
  co_return failure("the reply was cut short", false);
}

}  // namespace sluice::upstream
