#include "upstream/serial_call.hpp"

namespace sluice::upstream {
namespace {

using MaybeFailure = std::optional<Failure>;

constexpr std::size_t head_room = 8 * 1024;
constexpr std::size_t body_room = 64 * 1024;

}  // namespace

SerialCall::SerialCall(Connection& connection, const CallLimits& limits, const BodyPiece& first, RequestBody* rest)
    : connection_(connection), limits_(limits) {
  ++connection.requests;
  std::string_view body = connection.codec->encode_body(connection.output, first.data, first.last);
  std::string_view head = connection.output;
  traffic_.sent = head.size() + body.size();
  // Most requests fit in the socket's buffer, and then need no task.
  const Io written = connection.stream.try_write(head, body);
  if (written == Io::would_block || (written == Io::ok && !first.last)) {
    upload_ = send(head, body, first.last, rest);
  } else {
    send_result_ = written;
  }
}

Task<> SerialCall::send(std::string_view first, std::string_view second, bool last, RequestBody* rest) {
  Stream& stream = connection_.stream;
  send_result_ = co_await stream.write(first, second, limits_.send_timeout);
  try {
    while (send_result_ == Io::ok && !last) {
      const BodyPiece piece = co_await rest->read();
      if ((body_error_ = piece.error)) break;
      last = piece.last;
      connection_.output.clear();
      second = connection_.codec->encode_body(connection_.output, piece.data, last);
      traffic_.sent += connection_.output.size() + second.size();
      send_result_ = co_await stream.write(connection_.output, second, limits_.send_timeout);
    }
  } catch (const FileError&) {
    body_error_ = errors::body_lost;
  }
  stream.restart_read_timeout(has_given_up() ? Duration{0} : limits_.read_timeout);
}

// As in nginx, the wait for the reply's head starts when the request has been sent.
Duration SerialCall::read_timeout() const { return is_sending() && !has_final_head_ ? forever : limits_.read_timeout; }

Task<MaybeFailure> SerialCall::receive_head(Arena& arena) {
  Buffer& input = connection_.input;
  Response& head = connection_.head;
  head.content_length.reset();
  while (true) {
    if (!input.empty()) {
      const Parsed parsed = connection_.codec->decode_head(input.text(), limits_.largest_head, arena, head);
      if (parsed.error) co_return Failure::invalid(parsed.error->message);
      input.consume(parsed.consumed);
      traffic_.received += parsed.consumed;
      if (parsed.complete) break;
    }
    Io result = Io::would_block;
    while (result == Io::would_block) {
      result = Io::timed_out;
      if (!has_given_up()) result = co_await connection_.stream.readable(read_timeout());
      if (result == Io::ok) result = connection_.stream.try_read(input, head_room);
    }
    has_received_ |= result == Io::ok;
    if (result == Io::ok) continue;
    Failure failure = Failure::of(result, "no reply", connection_.stream);
    failure.received_nothing = !has_received_;
    co_return failure;
  }
  has_final_head_ = head.status >= 200 || head.status == 101;
  if (!has_final_head_ && ++interim_replies_ > most_interim_replies)
    co_return Failure::invalid("too many interim replies");
  co_return std::nullopt;
}

Parsed SerialCall::take_body() {
  Parsed parsed = connection_.codec->decode_body(connection_.input.bytes());
  connection_.input.consume(parsed.consumed);
  traffic_.received += parsed.consumed;
  parsed.complete |= is_closed_;
  return parsed;
}

bool SerialCall::try_receive_more() {
  const Io result = connection_.stream.try_read(connection_.input, body_room);
  if (result != Io::ok) read_result_ = result;
  return result == Io::ok;
}

Task<MaybeFailure> SerialCall::receive_more() {
  Io result = has_given_up() ? Io::timed_out : std::exchange(read_result_, Io::would_block);
  if (result == Io::would_block)
    result = co_await connection_.stream.read(connection_.input, body_room, limits_.read_timeout);
  is_closed_ = result == Io::closed && connection_.codec->body_ends_at_close();
  if (result == Io::ok || is_closed_) co_return std::nullopt;
  co_return Failure::of(result, "the reply was cut short", connection_.stream);
}

bool SerialCall::is_reusable() const {
  return !is_sending() && send_result_ == Io::ok && !body_error_ && connection_.codec->keeps_alive() &&
         connection_.input.empty();
}

}  // namespace sluice::upstream
