#pragma once

#include <memory>

#include "sluice/net/http2_session.hpp"
#include "upstream/connection.hpp"

namespace sluice::upstream {

// The socket must outlive the session that uses it, so it is in an earlier base.
struct OwnedSocket {
  Stream socket;
};

// An HTTP/2 connection to one server, which many requests share.
class Http2Connection final : private OwnedSocket, public Http2Session {
 public:
  struct Lifetime {
    std::uint64_t most_requests;
    Duration idle_timeout;
    Instant retires_at;
  };

  // The connection is freed on a later turn of the loop than its last owner, which may be a task that it has resumed.
  static std::shared_ptr<Http2Connection> open(Loop& loop, Stream connected, Peer peer, Lifetime lifetime);

  // Ends when the server's settings have arrived, or with false when the connection has failed.
  Task<bool> wait_for_settings();
  // Whether it will never take another request.
  bool is_retired() const;
  bool has_room() const;
  // Takes no more requests, and closes once those in flight have ended.
  void retire() { is_retired_ = true; }
  const Peer& peer() const { return peer_; }
  Instant last_received() const { return last_received_; }

  // A request holds its place from choosing the connection until it has ended.
  void add_request();
  void remove_request();

 private:
  Http2Connection(Loop& loop, Stream connected, Peer peer, Lifetime lifetime);

  Task<> run_and_close();
  void on_frame_received(const nghttp2_frame& frame) override;
  void after_events() override;
  void on_timer() override;

  Peer peer_;
  Lifetime lifetime_;
  std::uint64_t requests_ = 0;
  std::size_t active_ = 0;
  bool has_settings_ = false;
  bool is_retired_ = false;
  Instant last_received_;
  Instant idle_deadline_ = Instant::max();
  Completion<bool> on_settings_;
  Task<> task_;
};

}  // namespace sluice::upstream
