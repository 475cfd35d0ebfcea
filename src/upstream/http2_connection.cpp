#include "upstream/http2_connection.hpp"

namespace sluice::upstream {
namespace {

constexpr std::uint32_t most_streams = 128;
constexpr std::uint32_t stream_window = 256 * 1024;
constexpr std::size_t largest_head = 1024 * 1024;

Task<> free_later(Loop& loop, std::unique_ptr<Http2Connection> /*connection*/) {
  co_await sleep_for(loop, Duration{0});
}

}  // namespace

std::shared_ptr<Http2Connection> Http2Connection::open(Loop& loop, Stream connected, Peer peer, Lifetime lifetime) {
  return {new Http2Connection{loop, std::move(connected), std::move(peer), lifetime},
          [&loop](Http2Connection* last) { loop.detach(free_later(loop, std::unique_ptr<Http2Connection>{last})); }};
}

Http2Connection::Http2Connection(Loop& loop, Stream connected, Peer peer, Lifetime lifetime)
    : OwnedSocket{std::move(connected)},
      Http2Session(loop, socket, Role::client, largest_head),
      peer_(std::move(peer)),
      lifetime_(lifetime) {
  const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
                                             {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, stream_window}};
  nghttp2_submit_settings(native(), NGHTTP2_FLAG_NONE, settings, std::size(settings));
  task_ = run_and_close();
}

Task<> Http2Connection::run_and_close() {
  co_await run({});
  cancel_write();
  socket.close();
}

Task<bool> Http2Connection::wait_for_settings() {
  Pending<bool> arrived;
  on_settings_ = Completion<bool>{arrived};
  if (!has_settings_ && !has_ended()) co_await arrived;
  co_return !has_ended();
}

bool Http2Connection::is_retired() const {
  return is_retired_ || has_ended() || nghttp2_session_check_request_allowed(native()) == 0;
}

bool Http2Connection::has_room() const {
  const std::uint32_t allowed = nghttp2_session_get_remote_settings(native(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return active_ < std::min(allowed, most_streams);
}

void Http2Connection::add_request() {
  ++active_;
  idle_deadline_ = Instant::max();
  if (++requests_ >= lifetime_.most_requests || last_received_ >= lifetime_.retires_at) retire();
}

void Http2Connection::remove_request() {
  if (--active_ > 0) return;
  if (is_retired_) return terminate(NGHTTP2_NO_ERROR);
  wake_by(idle_deadline_ = Clock::now() + lifetime_.idle_timeout);
}

void Http2Connection::on_frame_received(const nghttp2_frame& frame) {
  has_settings_ |= frame.hd.type == NGHTTP2_SETTINGS;
  last_received_ = Clock::now();
}

void Http2Connection::after_events() {
  if (has_settings_ || has_ended()) on_settings_.complete(true);
}

void Http2Connection::on_timer() {
  if (idle_deadline_ > Clock::now()) return wake_by(idle_deadline_);
  retire();
  terminate(NGHTTP2_NO_ERROR);
}

}  // namespace sluice::upstream
