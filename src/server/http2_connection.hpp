#pragma once

#include <memory>
#include <vector>

#include "server/http2_flood_guard.hpp"
#include "server/http2_stream.hpp"
#include "sluice/net/http2_session.hpp"

namespace sluice {

// One worker's Http2Stream objects that are not in use.
struct SpareHttp2Streams {
  const ServerMetrics& metrics;
  std::vector<std::unique_ptr<Http2Stream>> streams;
};

// Serves one client's HTTP/2 connection: it admits streams, applies the limits, and closes gracefully.
class Http2Connection final : public Http2Session {
 public:
  Http2Connection(Loop& loop, ClientConnection& client, SpareHttp2Streams& spares);
  ~Http2Connection() override;

  // Ends when the connection has, and every request on it has ended. Returns whether the socket is still usable.
  Task<bool> serve(std::string_view received);
  // Tells the client to open no more streams. The connection ends when those in flight have.
  void go_away();

  // The rest is for the streams.
  using Http2Session::send_now;
  ClientConnection& client() const { return client_; }
  // Has Http2Stream::advance() called soon, outside the library.
  void note_change(Http2Stream& stream);
  void note_reply(const RouteSettings& settings);
  // Widens a stream's window for an upload, unless too many streams have a wide one already.
  bool try_large_window(std::int32_t stream_id);
  void give_back_large_window() { --large_windows_; }

 private:
  enum class Shutdown { none, announced, final };

  void on_frame_header(const Http2FrameHeader& header) override;
  void on_new_stream(std::int32_t id) override;
  void on_frame_received(const nghttp2_frame& frame) override;
  void on_invalid_frame(const nghttp2_frame& frame, int library_error) override;
  void on_frame_sent(const nghttp2_frame& frame) override;
  void after_events() override;
  void on_timer() override;

  void check_closed_stream(const Http2FrameHeader& header);
  void stay_idle();
  void end_for_flood();
  void send_final_goaway();
  void remove(Http2Stream& stream);

  ClientConnection& client_;
  SpareHttp2Streams& spares_;
  std::vector<std::unique_ptr<Http2Stream>> streams_;
  std::vector<Http2Stream*> changed_;
  std::uint32_t max_streams_;
  int large_windows_ = 0;
  std::int32_t highest_stream_id_ = 0;
  std::int32_t highest_reset_id_ = 0;
  Http2FloodGuard flood_guard_;
  bool is_flooding_ = false;

  Shutdown shutdown_ = Shutdown::none;
  Duration idle_timeout_;
  Instant idle_deadline_ = Instant::max();
  Instant pack_deadline_ = Instant::max();
  Instant head_deadline_ = Instant::max();
  Instant shutdown_deadline_ = Instant::max();
  Completion<bool> on_last_stream_gone_;
};

}  // namespace sluice
