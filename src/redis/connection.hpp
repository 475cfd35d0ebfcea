#pragma once

#include "redis/call_queue.hpp"
#include "redis/opening.hpp"
#include "redis/outage_log.hpp"

namespace sluice::redis {

// One pipelined connection, kept open. It is also the circuit breaker: after a timeout or a failed attempt to
// connect, calls fail at once until a new connection has answered a PING, so no request is spent on probing.
class Link {
 public:
  Link(Loop& loop, Duration timeout, Open open, OutageLog::Witness witness);

  bool available() const;
  const std::string& failure() const { return failure_; }

  // Changes whenever a connection ends, so two replies that see the same number came over one connection.
  std::uint64_t connection() const { return connection_; }
  // `asking` sends Cluster's ASKING just ahead of the command.
  Task<RedisResult> call(const RedisWords& command, bool asking = false);
  // Moves to a new connection once the calls in flight have been answered. Later calls wait for it.
  void reconnect();

 private:
  enum class State { connecting, up, down };

  Task<> keep_connected();
  Task<std::string> read_replies();
  std::optional<std::string> on_silence();
  Task<> write_calls();
  void enqueue(const RedisWords& command, Completion<RedisResult> caller);
  void go_down(std::string cause);

  Loop& loop_;
  Duration timeout_;
  Open open_;
  OutageLog::Witness witness_;
  State state_ = State::connecting;
  std::string failure_;
  std::optional<Instant> busy_until_;
  std::uint64_t connection_ = 1;
  bool retiring_ = false;
  bool timed_out_ = false;
  std::optional<std::string> write_failure_;
  CallQueue queue_;
  Stream stream_;
  Deferred flush_;
  Timer waited_too_long_;
  Task<> writer_;
  Task<> keeper_;
};

}  // namespace sluice::redis
