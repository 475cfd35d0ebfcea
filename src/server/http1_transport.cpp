#include "server/http1_transport.hpp"

#include "http/writer.hpp"
#include "pipeline/phases.hpp"

namespace sluice {
namespace {

constexpr std::size_t head_room = 4 * 1024;
constexpr std::size_t body_room = 64 * 1024;
constexpr std::size_t most_kept_bytes = 16 * 1024;
constexpr Duration longest_discard{30'000};

}  // namespace

Io Http1Transport::try_receive(Stream& stream) { return stream.try_read(input_, head_room); }

Task<Http1Transport::Outcome> Http1Transport::serve(ClientLink& link, Generation& generation,
                                                    const VirtualHosts& hosts) {
  begin(link, generation, hosts);
  Parsed head = parse_head();
  if (!head.complete && !head.error) {
    link.set_idle(true);
    head = co_await read_rest_of_head();
    link.set_idle(false);
  }
  if (!head.complete && !head.error) co_return Outcome{};

  progress_.is_request = true;
  if (!head.error) head.error = admit(exchange_, hosts);
  progress_.must_close = head.error.has_value();
  Verdict verdict = Verdict::respond;
  if (head.error) {
    exchange_.log(Level::info, head.error->message);
    verdict = exchange_.fail(*head.error);
  } else {
    verdict = co_await run_phases(exchange_);
  }
  if (std::exchange(progress_.cancellable, false)) link.stream.stop_watching();

  if (verdict == Verdict::respond && !exchange_.head_sent()) {
    // Only reading a chunked body shows whether it is well formed and within its limit.
    if (exchange_.request.chunked && !exchange_.error && !progress_.body_started && can_keep_alive()) {
      const std::optional<Error> error = co_await discard_body();
      if (error) verdict = exchange_.fail(*error);
    }
    if (verdict == Verdict::respond) co_await exchange_.stream(exchange_.response.body, true);
  }
  log_request();

  Outcome outcome{Ending::keep_alive, exchange_.route->settings.keepalive_timeout};
  if (progress_.reply_complete && progress_.keeps_alive && !parser_.body_complete()) co_await discard_body();
  if (!progress_.reply_complete) {
    outcome.ending = Ending::abort;
  } else if (!progress_.keeps_alive || !parser_.body_complete()) {
    const bool sent_everything = !progress_.must_close && !exchange_.request.keep_alive && parser_.body_complete();
    outcome.ending = sent_everything && input_.empty() ? Ending::close : Ending::linger;
  }
  if (input_.text() == "\r\n") input_.consume(2);  // some clients end a body so
  finish();
  co_return outcome;
}

void Http1Transport::begin(ClientLink& link, Generation& generation, const VirtualHosts& hosts) {
  link_ = &link;
  generation_ = Generation::Pin{generation};
  ++link.info.requests;
  exchange_.worker = &generation;
  exchange_.connection = &link.info;
  exchange_.server = &hosts.default_server();
  exchange_.route = &exchange_.server->route;
  exchange_.client = {link.info.remote.address, link.info.remote.port, link.info.remote_text};
  exchange_.started = Clock::now();
}

Parsed Http1Transport::parse_head() {
  const Parsed head =
      parser_.parse_request_head(input_.text(), exchange_.server->head_limits, exchange_.arena, exchange_.request);
  input_.consume(head.consumed);
  exchange_.bytes_received += head.consumed;
  return head;
}

// Neither complete nor an error if the client sent only blank lines.
Task<Parsed> Http1Transport::read_rest_of_head() {
  const Instant deadline = exchange_.started + exchange_.server->header_timeout;
  Parsed head;
  while (!head.complete && !head.error) {
    const Duration left = std::chrono::ceil<Duration>(deadline - Clock::now());
    const Io received = co_await link_->stream.read(input_, head_room, left);
    if (received == Io::ok) {
      head = parse_head();
    } else if (input_.empty()) {
      break;
    } else {
      head.error =
          received == Io::timed_out ? errors::request_timeout : errors::bad_request.saying("the head is cut short");
    }
  }
  co_return head;
}

// Absent until there is something to give.
std::optional<BodyPiece> Http1Transport::parse_body() {
  if (!progress_.body_error) {
    const Parsed parsed = parser_.parse_body(input_.bytes());
    input_.consume(parsed.consumed);
    exchange_.bytes_received += parsed.consumed;
    progress_.body_bytes += parsed.data.size();
    progress_.body_error = parsed.error;
    if (progress_.body_bytes > exchange_.route->settings.max_body_size) progress_.body_error = errors::body_too_large;
    if (!progress_.body_error) {
      if (!parsed.complete && parsed.data.empty()) return std::nullopt;
      watch_for_departure();
      return BodyPiece{parsed.data, parsed.complete};
    }
  }
  progress_.must_close = true;
  return BodyPiece{.last = true, .error = progress_.body_error};
}

Task<std::optional<Error>> Http1Transport::receive_more_body() {
  const RouteSettings& settings = exchange_.route->settings;
  Io result = Io::ok;
  if (std::exchange(exchange_.request.expects_continue, false) && !progress_.head_written) {
    result = co_await link_->stream.write("HTTP/1.1 100 Continue\r\n\r\n", {}, settings.send_timeout);
  }
  const std::size_t room = exchange_.request.content_length.value_or(body_room) > head_room ? body_room : head_room;
  if (result == Io::ok) result = co_await link_->stream.read(input_, room, settings.body_timeout);
  if (result == Io::ok) co_return std::nullopt;
  if (result == Io::timed_out) co_return errors::request_timeout;
  co_return result == Io::closed ? errors::bad_request.saying("the body is cut short") : errors::client_left;
}

Task<BodyPiece> Http1Transport::read_body() {
  progress_.body_started = true;
  std::optional<BodyPiece> piece = parse_body();
  while (!piece) {
    progress_.body_error = co_await receive_more_body();
    piece = parse_body();
  }
  co_return *piece;
}

Task<std::optional<Error>> Http1Transport::discard_body() {
  const Instant deadline = Clock::now() + longest_discard;
  BodyPiece piece;
  while (!piece.last && Clock::now() < deadline) piece = co_await read_body();
  co_return piece.error;
}

bool Http1Transport::can_keep_alive() const {
  const Request& request = exchange_.request;
  const RouteSettings& settings = exchange_.route->settings;
  const bool can_skip_body = !progress_.body_started && !request.expects_continue &&
                             request.content_length.value_or(0) <= settings.max_body_size;
  // After a 421, only a new connection can help.
  if (exchange_.response.status == 101 || (exchange_.error && exchange_.error->status == 421)) return false;
  return request.keep_alive && !progress_.must_close && !link_->closing && (parser_.body_complete() || can_skip_body) &&
         settings.keepalive_timeout.count() > 0 && link_->info.requests < settings.keepalive_requests;
}

void Http1Transport::append_head(std::string_view first_piece, bool last) {
  Response& response = exchange_.response;
  progress_.sends_body = status_allows_body(response.status) && !exchange_.request.is_head();
  if (response.status == 204 || response.status == 101) response.content_length.reset();
  if (progress_.sends_body && last) response.content_length = first_piece.size();
  const bool length_unknown = progress_.sends_body && !response.content_length;
  const bool chunked = length_unknown && exchange_.request.version >= 11;
  progress_.keeps_alive = can_keep_alive() && (chunked || !length_unknown);
  progress_.framer = BodyFramer{chunked};
  const auto advertised =
      std::chrono::duration_cast<std::chrono::seconds>(exchange_.route->settings.advertised_keepalive);
  append_response_head(output_, response,
                       {response.content_length, chunked, progress_.keeps_alive, advertised.count()});
}

Task<bool> Http1Transport::write(std::string_view piece, bool last) {
  output_.clear();
  if (!std::exchange(progress_.head_written, true)) append_head(piece, last);
  const std::size_t head_size = output_.size();
  const std::string_view rest = progress_.framer.frame(output_, progress_.sends_body ? piece : "", last);
  const Io written = co_await link_->stream.write(output_, rest, exchange_.route->settings.send_timeout);
  if (written != Io::ok) {
    exchange_.error = errors::client_left;
    co_return false;
  }
  exchange_.bytes_sent += output_.size() + rest.size();
  exchange_.body_bytes_sent += output_.size() + rest.size() - head_size;
  progress_.reply_complete = last;
  co_return true;
}

void Http1Transport::cancel_if_client_leaves(bool cancels) {
  if (std::exchange(progress_.cancellable, cancels) && !cancels) link_->stream.stop_watching();
  watch_for_departure();
}

std::optional<RawClient> Http1Transport::take_over() {
  if (std::exchange(progress_.cancellable, false)) link_->stream.stop_watching();
  return RawClient{link_->stream, input_};
}

// While a body is being read, its reader sees the departure. A client that has sent its next request has not left.
void Http1Transport::watch_for_departure() {
  if (!progress_.cancellable || !parser_.body_complete() || !input_.empty()) return;
  link_->stream.watch([this] {
    const Io state = link_->stream.peek();
    if (state == Io::would_block) return watch_for_departure();
    if (state != Io::ok && !exchange_.is_seen_through) link_->close();
  });
}

void Http1Transport::log_request() {
  if (!std::exchange(progress_.is_request, false)) return;
  if (exchange_.response.status == 0) {
    if (!exchange_.error) exchange_.error = errors::client_left;
    exchange_.response.status = exchange_.error->status;
  }
  metrics_.count_request(exchange_.response.status);
  run_log_phase(exchange_);
}

void Http1Transport::finish() {
  exchange_.reset();
  parser_.reset();
  progress_ = {};
  generation_ = {};
  link_ = nullptr;
}

void Http1Transport::recycle() {
  if (link_) {
    log_request();
    finish();
  }
  input_.reset(most_kept_bytes);
  if (output_.capacity() > most_kept_bytes) std::string{}.swap(output_);
}

}  // namespace sluice
