#pragma once

#include <deque>
#include <optional>
#include <string>

#include "redis/resp.hpp"

namespace sluice::redis {

// The calls on one connection, in the order of their replies, with no I/O. Answering a call resumes its caller, which
// may add more calls.
class CallQueue {
 public:
  static constexpr std::size_t most_calls = 65'536;
  static constexpr std::size_t most_unsent_bytes = 32 * 1024 * 1024;

  bool empty() const { return calls_.empty(); }
  bool full() const { return calls_.size() >= most_calls || unsent_.size() >= most_unsent_bytes; }
  bool has_unsent() const { return sent_ < calls_.size(); }
  bool has_sent() const { return sent_ > 0; }
  Instant first_deadline() const { return calls_.front().deadline; }

  // A call stays in the queue if its caller is cancelled, so a reply never reaches the wrong caller.
  void add(const RedisWords& command, Completion<RedisResult> caller, Instant deadline);
  // Replaces `bytes` with the unsent commands. From then on, those calls count as sent and may have run.
  void take_unsent(std::string& bytes);

  // Answers the calls whose replies are complete. Returns an error message if the connection must be closed.
  std::optional<std::string> receive(std::string_view bytes);

  // Call one of these when the connection has closed. fail_sent() keeps the unsent calls for the next connection.
  void fail_sent(const std::string& cause);
  void fail_all(const std::string& cause);

 private:
  struct Call {
    Completion<RedisResult> caller;
    Instant deadline;
  };

  void answer_first(RedisResult result);

  std::deque<Call> calls_;
  std::size_t sent_ = 0;
  std::string unsent_;
  std::optional<ReplyReader> reader_;
};

}  // namespace sluice::redis
