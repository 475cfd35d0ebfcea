#pragma once

#include <nghttp2/nghttp2.h>

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include <boost/intrusive/list.hpp>

#include "sluice/net/http2_channel.hpp"
#include "sluice/net/packable_memory.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

struct Http2FrameHeader {
  static constexpr std::size_t size = 9;

  std::uint32_t length = 0;
  std::uint8_t type = 0;
  std::uint8_t flags = 0;
  std::int32_t stream_id = 0;
};

// One HTTP/2 connection on libnghttp2, for either end. All that one turn of the loop produces goes out in one write.
//
// The library's callbacks only record what happened. Tasks are resumed afterwards, so they never run inside the
// library. A subclass must detach its channels before this base is destroyed.
class Http2Session {
 public:
  Http2Session(const Http2Session&) = delete;
  virtual ~Http2Session();

  nghttp2_session* native() const {
    memory_.unpack();
    return session_.get();
  }
  // Sends what has been submitted at the end of this turn, and then calls after_events().
  void schedule_flush() { flush_.schedule(); }
  // Sends GOAWAY, and ends the connection with all its streams.
  void terminate(std::uint32_t error_code);

 protected:
  enum class Role { client, server };

  Http2Session(Loop& loop, Stream& socket, Role role, std::size_t largest_head);

  // Handles input, starting with `received`, until the connection is of no more use. Every channel is closed by then.
  Task<> run(std::string_view received);
  bool has_ended() const { return has_ended_; }
  bool has_socket_failed() const { return has_socket_failed_; }
  // Writes what the library has ready, without resuming any task.
  void send_now();
  void cancel_write() { writer_ = {}; }
  // The library sets up 26 KiB for a session, nearly all of it empty. This frees that until the next call of native().
  void pack_memory() { memory_.pack(); }
  // Makes on_timer() run no later than this.
  void wake_by(Instant deadline);

  // This is called for every frame, including those that the library ignores, before the library sees it.
  virtual void on_frame_header(const Http2FrameHeader& /*header*/) {}
  virtual void on_new_stream(std::int32_t /*id*/) {}
  virtual void on_frame_received(const nghttp2_frame& /*frame*/) {}
  virtual void on_invalid_frame(const nghttp2_frame& /*frame*/, int /*library_error*/) {}
  virtual void on_frame_sent(const nghttp2_frame& /*frame*/) {}
  // These two are called outside the library, so they may start and end tasks.
  virtual void after_events() {}
  virtual void on_timer() {}

  Duration write_timeout{60'000};

 private:
  friend class Http2Channel;
  struct Callbacks;
  template <class T>
  using List = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

  void receive(std::string_view input);
  std::size_t scan_frame(std::string_view input);
  void pass_to_library(std::string_view input);
  void pass_first_frame_header();
  Task<> write_rest(std::string unsent);
  void flush();
  void resume_waiters();
  void check_deadlines();
  void end();

  Stream& socket_;
  mutable PackableMemory memory_;  // This holds what the library allocates while it makes the session.
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_{nullptr, nghttp2_session_del};
  List<Http2Channel> channels_;
  List<Http2Channel::Waiter> woken_;

  std::array<unsigned char, Http2FrameHeader::size> frame_header_{};
  std::size_t frame_header_size_ = 0;
  std::size_t left_in_frame_ = 0;

  bool awaits_client_settings_;
  bool drops_settings_ack_ = false;
  bool has_ended_ = false;
  bool has_socket_failed_ = false;
  Instant send_started_;
  Instant last_data_sent_;
  Instant next_deadline_ = Instant::max();
  Timer timer_;
  Deferred flush_;
  Task<> writer_;
};

}  // namespace sluice
