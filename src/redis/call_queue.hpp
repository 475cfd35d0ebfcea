#pragma once

#include <deque>
#include <optional>
#include <string>

#include "redis/resp.hpp"

namespace sluice::redis {

// The calls on one connection, in the order of their replies, with no I/O. Answering a call runs its caller, who may
// add more.
class CallQueue {
 public:
  static constexpr std::size_t most_calls = 65'536;
  static constexpr std::size_t most_unsent_bytes = 32 * 1024 * 1024;

  bool empty() const { return calls_.empty(); }
  bool full() const { return calls_.size() >= most_calls || unsent_.size() >= most_unsent_bytes; }
  bool has_unsent() const { return sent_ < calls_.size(); }
  bool has_sent() const { return sent_ > 0; }
  Instant first_deadline() const { return calls_.front().deadline; }

  // A call keeps its place if its caller is cancelled, so a reply never goes to another.
  void add(const RedisWords& command, Completion<RedisResult> caller, Instant deadline);
  // Replaces `bytes` with what is to be written. From here on, those calls may have run.
  void take_unsent(std::string& bytes);

  // Answers the calls whose replies are now whole. Returns why the connection is of no more use, if it is not.
  std::optional<std::string> receive(std::string_view bytes);

  // Both are for a connection that has closed. The first keeps the unsent calls for the next connection.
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
