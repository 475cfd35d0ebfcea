#pragma once

#include "redis/call_queue.hpp"
#include "redis/handshake.hpp"
#include "redis/outage_log.hpp"

namespace sluice::redis {

// One pipelined connection to Redis that reconnects by itself. It is also the circuit breaker: after a timeout or a
// failed connect, calls fail at once until a new connection has answered a PING, so no request is spent on probing.
class Connection {
 public:
  Connection(Loop& loop, Duration timeout, Connector connector, OutageLog::Reporter reporter);

  bool available() const;
  const std::string& failure() const { return failure_; }

  // This number changes whenever the socket closes, so two replies that see the same number came over one socket.
  std::uint64_t generation() const { return generation_; }
  // `asking` sends Cluster's ASKING just ahead of the command.
  Task<RedisResult> call(const RedisWords& command, bool asking = false);
  // Reconnects once the calls in flight have been answered. Later calls wait for the new socket.
  void reconnect();

 private:
  enum class State { connecting, up, down };

  Task<> keep_connected();
  Task<std::string> read_replies();
  std::optional<std::string> on_read_timeout();
  Task<> write_calls();
  void enqueue(const RedisWords& command, Completion<RedisResult> caller);
  void mark_down(std::string cause);

  Loop& loop_;
  Duration timeout_;
  Connector connector_;
  OutageLog::Reporter reporter_;
  State state_ = State::connecting;
  std::string failure_;
  std::optional<Instant> busy_until_;
  std::uint64_t generation_ = 1;
  bool reconnect_requested_ = false;
  bool timed_out_ = false;
  std::optional<std::string> write_failure_;
  CallQueue queue_;
  Stream stream_;
  Deferred flush_;
  Timer connect_timer_;
  Task<> writer_;
  Task<> connect_task_;
};

}  // namespace sluice::redis
