#include "server/http2_stream.hpp"

#include "server/grpc_status.hpp"
#include "server/http2_connection.hpp"
#include "server/request_log.hpp"
#include "sluice/http/date.hpp"

namespace sluice {
namespace {

constexpr std::size_t largest_trailers = 16 * 1024;

// A client that is about to finish its request is given this long, so that it sees no reset.
constexpr Duration longest_unread_body{1000};
constexpr Error no_http2{421, "misdirected_request", "this server does not speak HTTP/2"};

thread_local Http2Fields fields;

void add_status(int status, Arena& arena) {
  fields.clear();
  fields.add(":status", status == 200 ? "200" : arena.keep_integer(status));
}

void add_all(const Headers& headers, Arena& arena) {
  for (const Field& field : headers) fields.add_checked(field.name, field.value, arena);
}

}  // namespace

void Http2Stream::begin(Http2Connection& connection, std::int32_t stream_id) {
  connection_ = &connection;
  hosts_ = connection.client().hosts;
  generation_ = connection.client().begin_request(exchange_);
  attach(connection, stream_id);
}

void Http2Stream::on_field(std::string_view name, std::string_view value) {
  if (progress_.state == State::receiving_head)
    return head_.add(name, value, exchange_.routing.server->head_limits, exchange_.arena, exchange_.request);
  if ((progress_.trailer_bytes += name.size() + value.size()) > largest_trailers)
    progress_.error = errors::bad_request.saying("the trailers are too large");
}

void Http2Stream::on_fields_end() {
  if (progress_.state != State::receiving_head) return;
  progress_.state = State::has_head;
  exchange_.bytes.received += head_.size();
  progress_.error = head_.finish(!input_has_ended(), exchange_.arena, exchange_.request);
  connection_->note_change(*this);
}

void Http2Stream::on_closed() { connection_->note_change(*this); }

bool Http2Stream::advance() {
  // A stream that was reset as soon as it was opened costs no work.
  if (progress_.state == State::has_head && !is_closed()) task_ = serve();
  if (!is_closed()) return false;
  client_left_.complete(true);
  return !task_.running() || (progress_.cancellable && !exchange_.ignore_client_abort);
}

void Http2Stream::cancel_if_client_leaves(bool cancels) {
  progress_.cancellable = cancels;
  if (cancels && is_closed()) connection_->note_change(*this);
}

void Http2Stream::notify_if_client_leaves(Completion<bool> left) {
  client_left_ = std::move(left);
  if (is_closed()) connection_->note_change(*this);
}

std::optional<Error> Http2Stream::admit_request() {
  if (progress_.error) return progress_.error;
  if (std::optional<Error> error = admit(exchange_, *hosts_)) return error;
  if (!hosts_->speaks_http2(*exchange_.routing.server)) return no_http2;
  return std::nullopt;
}

Task<> Http2Stream::serve() {
  progress_.state = State::running;
  try {
    if (const std::optional<Error> error = admit_request()) {
      exchange_.log(Level::info, error->message);
      exchange_.fail(*error);
    }
    co_await drive_request(exchange_);
  } catch (const std::exception& exception) {
    exchange_.log(Level::alert, exception.what());
  }
  progress_.cancellable = false;
  if (!progress_.reply_complete) break_off();
  end_request();
  if (!input_has_ended() && !is_closed()) co_await refuse_rest_of_body();
  if (is_closed()) connection_->note_change(*this);
}

void Http2Stream::break_off() {
  if (is_closed()) return;
  if (!progress_.sends_body || !exchange_.error || !is_grpc(exchange_.request)) {
    // The reset would otherwise overtake what the client should still get.
    connection_->send_now();
    return reset_stream(NGHTTP2_INTERNAL_ERROR);
  }
  Headers trailers;
  add_grpc_status(trailers, *exchange_.error, exchange_.arena);
  set_trailers(trailers);
  queue_output("", true, exchange_.routing.route->settings.send_timeout);
}

// RFC 9113 section 8.1 lets a server that has sent its whole reply stop the request with a reset that is no error.
Task<> Http2Stream::refuse_rest_of_body() {
  const Instant deadline = Clock::now() + longest_unread_body;
  bool is_in_time = true;
  while (!input_has_ended() && !is_closed()) {
    if (output_has_ended() && (!is_in_time || input_size() > largest_trailers))
      co_return reset_stream(NGHTTP2_NO_ERROR);
    const bool has_event = co_await wait_for_input(is_in_time ? deadline : Instant::max());
    is_in_time = is_in_time && has_event;
  }
}

void Http2Stream::end_request() {
  if (std::exchange(progress_.state, State::logged) == State::running) {
    connection_->note_reply(exchange_.routing.route->settings);
    exchange_.bytes.is_reply_complete = progress_.reply_complete;
    log_request(exchange_, metrics_);
  }
  exchange_.reset();
  generation_ = {};
}

void Http2Stream::recycle() {
  task_ = {};
  if (progress_.state != State::logged) end_request();
  if (progress_.has_large_window) connection_->give_back_large_window();
  detach();
  head_ = {};
  progress_ = {};
}

Task<BodyPiece> Http2Stream::read_body() {
  const RouteSettings& settings = exchange_.routing.route->settings;
  if (std::exchange(exchange_.request.expects_continue, false) && !has_body_input()) {
    const Response go_on{.status = 100};
    co_await write_interim(go_on);
  }
  if (progress_.body_bytes > 0 && !progress_.has_large_window && !is_closed())
    progress_.has_large_window = connection_->try_large_window(id());
  for (const Instant deadline = Clock::now() + settings.body_timeout; !progress_.error && !has_body_input();) {
    const bool is_in_time = co_await wait_for_input(deadline);
    if (!is_in_time) progress_.error = errors::request_timeout;
  }
  if (is_closed() && !input_has_ended()) progress_.error = errors::client_left;
  if (!progress_.error && (progress_.body_bytes += input_size()) > settings.max_body_size)
    progress_.error = errors::body_too_large;
  if (progress_.error) co_return BodyPiece{.last = true, .error = progress_.error};
  exchange_.bytes.received += input_size();
  co_return BodyPiece{take_input(), input_has_ended()};
}

void Http2Stream::submit_head(const Piece& first) {
  Response& response = exchange_.response;
  Arena& arena = exchange_.arena;
  const bool is_refusal = response.status >= 400 || (exchange_.error && exchange_.error->label == "rate_limited");
  if (is_refusal && !exchange_.backend.made_reply && is_grpc(exchange_.request) &&
      !response.headers.find("grpc-status"))
    return submit_grpc_error();
  const bool may_have_body = status_allows_body(response.status) && !exchange_.request.is_head();
  if (response.status == 204) response.content_length.reset();
  if (may_have_body && first.last && !response.expects_trailers) response.content_length = first.data.size();
  progress_.sends_body = may_have_body && !(first.last && first.data.empty() && response.trailers.size() == 0);

  add_status(response.status, arena);
  if (!response.omits_server && !response.headers.find("Server")) fields.add("server", "sluice");
  if (!response.headers.find("Date")) fields.add("date", current_http_date());
  add_all(response.headers, arena);
  if (response.content_length)
    fields.add("content-length", arena.keep_integer(static_cast<std::int64_t>(*response.content_length)));
  largest_data_frame = exchange_.routing.route->settings.http2_chunk_size;
  nghttp2_submit_response(session().native(), id(), fields.data(), fields.size(),
                          progress_.sends_body ? data_provider() : nullptr);
}

void Http2Stream::submit_grpc_error() {
  const Response& response = exchange_.response;
  Headers headers = response.headers;
  headers.remove("Content-Encoding");
  headers.set("Content-Type", "application/grpc");
  add_grpc_status(headers, exchange_.error.value_or(Error{response.status, "", reason_phrase(response.status)}),
                  exchange_.arena);
  add_status(200, exchange_.arena);
  add_all(headers, exchange_.arena);
  nghttp2_submit_response(session().native(), id(), fields.data(), fields.size(), nullptr);
}

Task<bool> Http2Stream::write(Piece piece) {
  if (!is_closed() && !std::exchange(progress_.head_written, true)) {
    submit_head(piece);
    session().schedule_flush();
    // The head's size after compression is not known until it is sent, so this is an estimate.
    exchange_.bytes.sent += Http2FrameHeader::size + fields.size();
  }
  if (progress_.sends_body) {
    if (piece.last) set_trailers(exchange_.response.trailers);
    queue_output(piece.data, piece.last, exchange_.routing.route->settings.send_timeout);
    while (is_output_waiting()) co_await wait_for_output();
  }
  if (is_closed() && !output_has_ended()) {
    exchange_.error = errors::client_left;
    co_return false;
  }
  if (progress_.sends_body) {
    exchange_.bytes.sent += piece.data.size();
    exchange_.bytes.body_sent += piece.data.size();
  }
  progress_.reply_complete = piece.last;
  co_return true;
}

Task<bool> Http2Stream::write_interim(const Response& head) {
  if (!is_closed() && !progress_.head_written) {
    add_status(head.status, exchange_.arena);
    add_all(head.headers, exchange_.arena);
    nghttp2_submit_headers(session().native(), NGHTTP2_FLAG_NONE, id(), nullptr, fields.data(), fields.size(), nullptr);
    session().schedule_flush();
  }
  co_return !is_closed();
}

}  // namespace sluice
