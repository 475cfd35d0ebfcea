#include "server/http2_connection.hpp"

namespace sluice {
namespace {

constexpr std::size_t most_spare_streams = 512;
constexpr std::int32_t large_window = 1024 * 1024;
constexpr int most_large_windows = 8;
// A smaller frame that leaves data waiting shows a client that opens its window a few bytes at a time.
constexpr std::size_t smallest_useful_frame = 1024;
// Requests may be on their way when the shutdown is announced. The final GOAWAY waits for a round trip, or this long.
constexpr Duration longest_shutdown_notice{1000};
constexpr Duration idle_time_before_packing{500};
constexpr std::uint8_t shutdown_ping[8] = {'s', 'h', 'u', 't', 'd', 'o', 'w', 'n'};

}  // namespace

Http2Connection::Http2Connection(Loop& loop, ClientConnection& client, SpareHttp2Streams& spares)
    : Http2Session(loop, client.stream, Role::server, client.hosts->default_server().head_limits.total),
      client_(client),
      spares_(spares),
      max_streams_(client.hosts->default_server().http2.max_streams),
      idle_timeout_(client.hosts->default_server().header_timeout) {
  const VirtualServer& server = client.hosts->default_server();
  write_timeout = server.route.settings.send_timeout;
  const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams_},
                                             {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, server.http2.initial_window}};
  nghttp2_submit_settings(native(), NGHTTP2_FLAG_NONE, settings, std::size(settings));
}

Http2Connection::~Http2Connection() {
  while (!streams_.empty()) remove(*streams_.back());
}

Task<bool> Http2Connection::serve(std::string_view received) {
  if (client_.closing) go_away();
  co_await run(received);
  // As in HTTP/1, a request that must not be cancelled runs to its end without its client.
  Pending<bool> emptied;
  on_last_stream_gone_ = Completion<bool>{emptied};
  if (!streams_.empty()) co_await emptied;
  co_return !has_socket_failed();
}

void Http2Connection::go_away() {
  if (shutdown_ != Shutdown::none || has_ended()) return;
  shutdown_ = Shutdown::announced;
  nghttp2_submit_shutdown_notice(native());
  wake_by(shutdown_deadline_ = Clock::now() + longest_shutdown_notice);
  schedule_flush();
}

void Http2Connection::send_final_goaway() {
  if (std::exchange(shutdown_, Shutdown::final) == Shutdown::final) return;
  shutdown_deadline_ = Instant::max();
  nghttp2_submit_goaway(native(), NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(native()),
                        NGHTTP2_NO_ERROR, nullptr, 0);
}

void Http2Connection::on_frame_header(const Http2FrameHeader& header) {
  const bool is_message = header.type == NGHTTP2_HEADERS || header.type == NGHTTP2_DATA;
  if (header.type == NGHTTP2_HEADERS) {
    head_deadline_ = Clock::now() + client_.hosts->default_server().header_timeout;
    wake_by(head_deadline_);
  } else if (header.type != NGHTTP2_CONTINUATION) {
    head_deadline_ = Instant::max();
  }
  if (header.type == NGHTTP2_HEADERS && header.stream_id > highest_stream_id_) {
    highest_stream_id_ = header.stream_id;
    return flood_guard_.note_request();
  }
  const bool is_open = is_message && nghttp2_session_get_stream_user_data(native(), header.stream_id) != nullptr;
  if (is_message && !is_open) check_closed_stream(header);
  // Padding alone is not data. The rest of an upload that has been refused is not held against the client.
  const bool is_padded = (header.flags & NGHTTP2_FLAG_PADDED) != 0;
  if (header.type == NGHTTP2_DATA && header.length > (is_padded ? 256U : 0U)) return flood_guard_.note_data();
  if (!flood_guard_.allow_overhead_frame()) end_for_flood();
}

// The library ignores frames on a stream that it has forgotten, but RFC 9113 section 5.1 makes them an error, unless
// they may have crossed a reset or a GOAWAY from this side.
void Http2Connection::check_closed_stream(const Http2FrameHeader& header) {
  const std::int32_t id = header.stream_id;
  if (id % 2 == 0 || id > highest_stream_id_ || id <= highest_reset_id_ || shutdown_ == Shutdown::final) return;
  if (nghttp2_session_find_stream(native(), id)) return;
  terminate(header.type == NGHTTP2_HEADERS && id < highest_stream_id_ ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_STREAM_CLOSED);
}

void Http2Connection::end_for_flood() {
  if (std::exchange(is_flooding_, true)) return;
  log(Level::info, "*{} the client sent too many HTTP/2 frames that do no work, client: {}", client_.info.number,
      client_.info.remote_text);
  terminate(NGHTTP2_ENHANCE_YOUR_CALM);
}

void Http2Connection::on_new_stream(std::int32_t id) {
  // A request may outlive its stream, so resetting streams must not be a way round the limit.
  if (streams_.size() >= std::size_t{2} * max_streams_) {
    nghttp2_submit_rst_stream(native(), NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
    return;
  }
  if (spares_.streams.empty()) spares_.streams.push_back(std::make_unique<Http2Stream>(spares_.metrics));
  if (streams_.empty()) client_.set_idle(false);
  idle_deadline_ = pack_deadline_ = Instant::max();
  Http2Stream& stream = *streams_.emplace_back(std::move(spares_.streams.back()));
  spares_.streams.pop_back();
  stream.position = streams_.size() - 1;
  stream.begin(*this, id);
}

void Http2Connection::on_frame_received(const nghttp2_frame& frame) {
  if (frame.hd.type == NGHTTP2_HEADERS) head_deadline_ = Instant::max();
  const bool is_ping_reply = frame.hd.type == NGHTTP2_PING && (frame.hd.flags & NGHTTP2_FLAG_ACK) != 0;
  if (is_ping_reply && shutdown_ == Shutdown::announced) send_final_goaway();
}

void Http2Connection::on_invalid_frame(const nghttp2_frame& frame, int library_error) {
  highest_reset_id_ = std::max(highest_reset_id_, frame.hd.stream_id);
  if (frame.hd.type == NGHTTP2_HEADERS) head_deadline_ = Instant::max();
  log(Level::info, "*{} invalid HTTP/2 frame: {}, client: {}", client_.info.number, nghttp2_strerror(library_error),
      client_.info.remote_text);
}

void Http2Connection::on_frame_sent(const nghttp2_frame& frame) {
  if (frame.hd.type == NGHTTP2_DATA) {
    const bool has_used_up_window = nghttp2_session_get_remote_window_size(native()) <= 0 ||
                                    nghttp2_session_get_stream_remote_window_size(native(), frame.hd.stream_id) == 0;
    if (frame.hd.length >= smallest_useful_frame || !has_used_up_window) flood_guard_.note_data();
  } else if (frame.hd.type == NGHTTP2_RST_STREAM) {
    highest_reset_id_ = std::max(highest_reset_id_, frame.hd.stream_id);
    head_deadline_ = frame.hd.stream_id == highest_stream_id_ ? Instant::max() : head_deadline_;
    const std::uint32_t code = frame.rst_stream.error_code;
    const bool is_own_doing = code == NGHTTP2_NO_ERROR || code == NGHTTP2_INTERNAL_ERROR || code == NGHTTP2_CANCEL;
    const bool is_allowed = is_own_doing || (code == NGHTTP2_REFUSED_STREAM ? flood_guard_.allow_refusal()
                                                                            : flood_guard_.allow_protocol_error());
    if (!is_allowed) end_for_flood();
  } else if (frame.hd.type == NGHTTP2_GOAWAY && shutdown_ == Shutdown::announced) {
    // The library sends pings ahead of other frames, so this one is submitted only once the notice has gone.
    nghttp2_submit_ping(native(), NGHTTP2_FLAG_NONE, shutdown_ping);
  }
}

void Http2Connection::note_change(Http2Stream& stream) {
  if (!std::exchange(stream.is_due, true)) changed_.push_back(&stream);
  schedule_flush();
}

void Http2Connection::note_reply(const RouteSettings& settings) {
  idle_timeout_ = settings.keepalive_timeout;
  if (client_.info.requests >= settings.keepalive_requests || idle_timeout_.count() == 0 ||
      Clock::now() - client_.info.opened >= settings.keepalive_time)
    go_away();
}

bool Http2Connection::try_large_window(std::int32_t stream_id) {
  if (large_windows_ == most_large_windows) return false;
  if (nghttp2_session_get_stream_effective_local_window_size(native(), stream_id) >= large_window) return false;
  nghttp2_session_set_local_window_size(native(), NGHTTP2_FLAG_NONE, stream_id, large_window);
  schedule_flush();
  ++large_windows_;
  return true;
}

void Http2Connection::after_events() {
  for (std::size_t i = 0; i < changed_.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows meanwhile
    Http2Stream* stream = std::exchange(changed_[i], nullptr);
    if (!stream) continue;
    stream->is_due = false;
    if (stream->advance()) remove(*stream);
  }
  changed_.clear();
  if (!streams_.empty()) return;
  if (has_ended()) return on_last_stream_gone_.complete(true);
  stay_idle();
}

void Http2Connection::stay_idle() {
  const Instant now = Clock::now();
  if (idle_deadline_ == Instant::max()) {
    client_.set_idle(true);
    wake_by(idle_deadline_ = now + idle_timeout_);
  }
  if (pack_deadline_ == Instant::max()) return wake_by(pack_deadline_ = now + idle_time_before_packing);
  if (now < pack_deadline_) return;
  pack_deadline_ = Instant::max();
  streams_.shrink_to_fit();
  changed_.shrink_to_fit();
  pack_memory();
}

void Http2Connection::remove(Http2Stream& stream) {
  const std::size_t position = stream.position;
  stream.recycle();
  if (std::exchange(stream.is_due, false)) std::ranges::replace(changed_, &stream, nullptr);
  std::swap(streams_[position], streams_.back());
  streams_[position]->position = position;
  if (spares_.streams.size() < most_spare_streams) spares_.streams.push_back(std::move(streams_.back()));
  streams_.pop_back();
}

void Http2Connection::on_timer() {
  if (has_ended()) return;
  const Instant now = Clock::now();
  if (head_deadline_ <= now) return terminate(NGHTTP2_PROTOCOL_ERROR);
  if (idle_deadline_ <= now && shutdown_ == Shutdown::none) return terminate(NGHTTP2_NO_ERROR);
  if (shutdown_deadline_ <= now) send_final_goaway();
  for (const Instant deadline : {head_deadline_, idle_deadline_, pack_deadline_, shutdown_deadline_}) {
    if (deadline > now) wake_by(deadline);
  }
}

}  // namespace sluice
