#include "server/http1_stream.hpp"

#include "http/writer.hpp"
#include "server/request_log.hpp"
#include "sluice/http/user_agent.hpp"

namespace sluice {
namespace {

constexpr std::size_t head_room = 4 * 1024;
constexpr std::size_t body_room = 64 * 1024;
constexpr std::size_t most_kept_bytes = 16 * 1024;
// A smaller file is cheaper to read and send with its head in one write.
constexpr std::uint64_t smallest_sendfile = 16 * 1024;

// A request that has been read whole gives up its input buffer, so that requests which wait do not hold one each.
thread_local Buffer spare_input;

bool mishandles_keep_alive(const Request& request, const RouteSettings& settings) {
  const bool checks_msie6 = settings.closes_for_msie6 && request.method == "POST";
  if (!checks_msie6 && !settings.closes_for_safari) return false;
  const std::string_view agent = request.headers.find("User-Agent").value_or("");
  return (checks_msie6 && is_msie6(agent)) || (settings.closes_for_safari && is_safari_on_mac(agent));
}

// Adds one to a gauge for as long as it lives.
class Counted {
 public:
  explicit Counted(Counter& gauge) : gauge_(gauge) { gauge_.add(); }
  Counted(const Counted&) = delete;
  ~Counted() { gauge_.add(-1); }

 private:
  Counter& gauge_;
};

}  // namespace

Io Http1Stream::try_receive(Stream& stream) {
  if (input_.empty()) std::swap(input_, spare_input);
  return stream.try_read(input_, head_room);
}

Task<Http1Stream::Outcome> Http1Stream::serve(ClientConnection& connection) {
  connection_ = &connection;
  generation_ = connection.begin_request(exchange_);
  const VirtualHosts& hosts = *connection.hosts;
  Parsed head = parse_head();
  if (!head.complete && !head.error) {
    connection.set_idle(true);
    head = co_await read_rest_of_head();
    connection.set_idle(false);
  }
  if (!head.complete && !head.error) co_return Outcome{};

  if (input_.empty() && parser_.body_complete()) spare_input = std::exchange(input_, {});
  progress_.is_request = true;
  if (!head.error) head.error = admit(exchange_, hosts);
  progress_.must_close = head.error.has_value();
  if (head.error) {
    exchange_.log(Level::info, head.error->message);
    exchange_.fail(*head.error);
  }
  co_await drive_request(exchange_);
  log_once();

  const RouteSettings& settings = exchange_.routing.route->settings;
  Outcome outcome{Ending::keep_alive, settings.keepalive_timeout, settings.lingering};
  if (progress_.reply_complete && progress_.keeps_alive && !parser_.body_complete()) co_await discard_body();
  if (progress_.is_taken_over) {
    outcome.ending = Ending::linger;
  } else if (!progress_.reply_complete) {
    outcome.ending = Ending::abort;
  } else if (!progress_.keeps_alive || !parser_.body_complete()) {
    const bool sent_everything = !progress_.must_close && !exchange_.request.keep_alive && parser_.body_complete();
    outcome.ending = sent_everything && input_.empty() ? Ending::close : Ending::linger;
  }
  if (input_.text() == "\r\n") input_.consume(2);  // Some clients send an extra CRLF after a body.
  connection.info.is_pipelined = !input_.empty();
  finish();
  co_return outcome;
}

Parsed Http1Stream::parse_head() {
  const Parsed head = parser_.parse_request_head(input_.text(), exchange_.routing.server->head_limits, exchange_.arena,
                                                 exchange_.request);
  input_.consume(head.consumed);
  exchange_.bytes.received += head.consumed;
  return head;
}

// The result is neither complete nor an error if the client sent only blank lines.
Task<Parsed> Http1Stream::read_rest_of_head() {
  const Counted reading{*metrics_.reading_connections};
  const Instant deadline = exchange_.started + exchange_.routing.server->header_timeout;
  Parsed head;
  while (!head.complete && !head.error) {
    const Io received = co_await connection_->stream.read(input_, head_room, time_until(deadline));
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

// The result is absent until the input holds a piece of the body.
std::optional<BodyPiece> Http1Stream::parse_body() {
  if (!progress_.body_error) {
    const Parsed parsed = parser_.parse_body(input_.bytes());
    input_.consume(parsed.consumed);
    exchange_.bytes.received += parsed.consumed;
    progress_.body_bytes += parsed.data.size();
    progress_.body_error = parsed.error;
    if (progress_.body_bytes > exchange_.routing.route->settings.max_body_size)
      progress_.body_error = errors::body_too_large;
    if (!progress_.body_error) {
      if (!parsed.complete && parsed.data.empty()) return std::nullopt;
      watch_for_disconnect();
      return BodyPiece{parsed.data, parsed.complete};
    }
  }
  progress_.must_close = true;
  return BodyPiece{.last = true, .error = progress_.body_error};
}

Task<std::optional<Error>> Http1Stream::receive_more_body() {
  const RouteSettings& settings = exchange_.routing.route->settings;
  Io result = Io::ok;
  if (std::exchange(exchange_.request.expects_continue, false) && !progress_.head_written) {
    result = co_await connection_->stream.write("HTTP/1.1 100 Continue\r\n\r\n", {}, settings.send_timeout);
  }
  const std::size_t room = exchange_.request.content_length.value_or(body_room) > head_room ? body_room : head_room;
  if (result == Io::ok) result = co_await connection_->stream.read(input_, room, settings.body_timeout);
  if (result == Io::ok) co_return std::nullopt;
  if (result == Io::timed_out) co_return errors::request_timeout;
  co_return result == Io::closed ? errors::bad_request.saying("the body is cut short") : errors::client_left;
}

Task<BodyPiece> Http1Stream::read_body() {
  progress_.body_started = true;
  std::optional<BodyPiece> piece = parse_body();
  while (!piece) {
    progress_.body_error = co_await receive_more_body();
    piece = parse_body();
  }
  co_return *piece;
}

Task<std::optional<Error>> Http1Stream::discard_body() {
  const Instant deadline = Clock::now() + exchange_.routing.route->settings.lingering.time;
  BodyPiece piece;
  while (!piece.last && Clock::now() < deadline) piece = co_await read_body();
  co_return piece.error;
}

bool Http1Stream::can_keep_alive() const {
  const Request& request = exchange_.request;
  const RouteSettings& settings = exchange_.routing.route->settings;
  const bool can_skip_body = !progress_.body_started && !request.expects_continue &&
                             request.content_length.value_or(0) <= settings.max_body_size;
  // After a 421, only a new connection can help.
  if (exchange_.response.status == 101 || (exchange_.error && exchange_.error->status == 421)) return false;
  return request.keep_alive && !progress_.must_close && !connection_->closing &&
         (parser_.body_complete() || can_skip_body) && settings.keepalive_timeout.count() > 0 &&
         connection_->info.requests < settings.keepalive_requests &&
         exchange_.started - connection_->info.opened < settings.keepalive_time &&
         !mishandles_keep_alive(request, settings);
}

// `whole_size` is given if the first piece is also the last.
void Http1Stream::append_head(std::optional<std::uint64_t> whole_size) {
  Response& response = exchange_.response;
  progress_.sends_body = status_allows_body(response.status) && !exchange_.request.is_head();
  if (response.status == 204 || response.status == 101) response.content_length.reset();
  if (progress_.sends_body && whole_size) response.content_length = whole_size;
  const bool may_chunk = exchange_.request.version >= 11 && exchange_.routing.route->settings.uses_chunks;
  if (response.expects_trailers && progress_.sends_body && may_chunk) response.content_length.reset();
  const bool length_unknown = progress_.sends_body && !response.content_length;
  const bool chunked = length_unknown && may_chunk;
  progress_.keeps_alive = can_keep_alive() && (chunked || !length_unknown);
  progress_.framer = BodyFramer{chunked};
  const auto advertised =
      std::chrono::duration_cast<std::chrono::seconds>(exchange_.routing.route->settings.advertised_keepalive);
  append_response_head(output_, response,
                       {response.content_length, chunked, progress_.keeps_alive, advertised.count()});
}

// The end of a connection's last reply waits to share a packet with the FIN. The FIN cannot go before the request has
// ended and released its limits, so if that does not happen in this turn of the loop, the reply goes alone.
Io Http1Stream::try_write_unsent(bool ends_reply) {
  if (!ends_reply || progress_.keeps_alive) return connection_->stream.try_write(unsent_first_, unsent_second_);
  end_hold_.schedule();
  return connection_->stream.try_write_and_hold(unsent_first_, unsent_second_);
}

void Http1Stream::send_held_output() {
  if (connection_) connection_->stream.send_held_output();
}

Task<bool> Http1Stream::write(Piece piece) {
  output_.clear();
  if (!std::exchange(progress_.head_written, true))
    append_head(piece.last ? std::optional{piece.data.size()} : std::nullopt);
  const std::size_t head_size = output_.size();
  unsent_second_ =
      progress_.framer.frame(output_, progress_.sends_body ? piece.data : "", piece.last, &exchange_.response.trailers);
  unsent_first_ = output_;
  const std::size_t size = unsent_first_.size() + unsent_second_.size();
  Io result = try_write_unsent(piece.last);
  while (result == Io::would_block) {
    result = co_await connection_->stream.writable(exchange_.routing.route->settings.send_timeout);
    if (result == Io::ok) result = try_write_unsent(piece.last);
  }
  if (result != Io::ok) {
    exchange_.error = errors::client_left;
    co_return false;
  }
  exchange_.bytes.sent += size;
  exchange_.bytes.body_sent += size - head_size;
  progress_.reply_complete = piece.last;
  co_return true;
}

void Http1Stream::copy_pending_output() {
  output_ = std::string{unsent_first_}.append(unsent_second_);
  unsent_first_ = output_;
  unsent_second_ = {};
}

Task<bool> Http1Stream::write_file(FileRange range, bool last) {
  if (exchange_.request.is_head() || !status_allows_body(exchange_.response.status)) return write({.last = last});
  if (connection_->info.tls || range.size < smallest_sendfile || !exchange_.routing.route->settings.uses_sendfile)
    return ClientStream::write_file(std::move(range), last);
  return send_file(std::move(range), last);
}

Task<bool> Http1Stream::send_file(FileRange range, bool last) {
  output_.clear();
  if (!std::exchange(progress_.head_written, true)) append_head(last ? std::optional{range.size} : std::nullopt);
  const std::size_t head_size = output_.size();
  progress_.framer.begin_piece(output_, range.size);
  const std::uint64_t size = output_.size() + range.size;
  const Io result =
      co_await connection_->stream.send_file(output_, range, exchange_.routing.route->settings.send_timeout);
  exchange_.bytes.sent += size - range.size;
  exchange_.bytes.body_sent += size - range.size - head_size;
  if (result != Io::ok) exchange_.error = errors::client_left;
  if (result != Io::ok || !last) co_return result == Io::ok;
  co_return co_await write({.last = true});
}

Task<bool> Http1Stream::write_interim(const Response& head) {
  if (progress_.head_written || exchange_.request.version < 11) co_return true;
  std::string text;
  append_interim_head(text, head);
  const Io result = co_await connection_->stream.write(text, {}, exchange_.routing.route->settings.send_timeout);
  exchange_.bytes.sent += text.size();
  co_return result == Io::ok;
}

void Http1Stream::cancel_if_client_leaves(bool cancels) {
  if (std::exchange(progress_.cancellable, cancels) && !cancels) connection_->stream.stop_watching();
  if (cancels) watch_for_disconnect();
}

void Http1Stream::notify_if_client_leaves(Completion<bool> left) {
  client_left_ = std::move(left);
  progress_.is_watched = true;
  watch_for_disconnect();
}

std::optional<RawClient> Http1Stream::take_over() {
  progress_.is_taken_over = true;
  progress_.keeps_alive = false;
  cancel_if_client_leaves(false);
  return RawClient{connection_->stream, input_};
}

// Watches for the client to disconnect. While a body is being read, its reader notices that instead. A client that has
// sent its next request counts as connected.
void Http1Stream::watch_for_disconnect() {
  if (!(progress_.cancellable || client_left_.awaited()) || !parser_.body_complete() || !input_.empty()) return;
  connection_->stream.watch([this] {
    const Io state = connection_->stream.peek();
    if (state == Io::would_block) return watch_for_disconnect();
    if (state == Io::ok) return;
    if (client_left_.awaited()) return client_left_.complete(true);
    if (progress_.cancellable && !exchange_.ignore_client_abort) connection_->close();
  });
}

void Http1Stream::log_once() {
  exchange_.bytes.is_reply_complete = progress_.reply_complete;
  if (std::exchange(progress_.is_request, false)) log_request(exchange_, metrics_);
}

void Http1Stream::finish() {
  if (progress_.is_watched) connection_->stream.stop_watching();
  exchange_.reset();
  parser_.reset();
  progress_ = {};
  generation_ = {};
  connection_ = nullptr;
}

void Http1Stream::recycle() {
  if (connection_) {
    log_once();
    finish();
  }
  input_.reset(most_kept_bytes);
  if (output_.capacity() > most_kept_bytes) std::string{}.swap(output_);
}

}  // namespace sluice
