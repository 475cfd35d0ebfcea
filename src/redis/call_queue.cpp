#include "redis/call_queue.hpp"

namespace sluice::redis {

void CallQueue::add(const RedisWords& command, Completion<RedisResult> caller, Instant deadline) {
  append_command(unsent_, command);
  calls_.push_back({std::move(caller), deadline});
}

void CallQueue::take_unsent(std::string& bytes) {
  bytes.clear();
  bytes.swap(unsent_);
  sent_ = calls_.size();
}

void CallQueue::answer_first(RedisResult result) {
  Completion<RedisResult> caller = std::move(calls_.front().caller);
  calls_.pop_front();
  --sent_;
  caller.complete(std::move(result));
}

std::optional<std::string> CallQueue::receive(std::string_view bytes) {
  ReplyReader& reader = reader_ ? *reader_ : reader_.emplace();
  reader.feed(bytes);
  while (std::optional<RedisResult> reply = reader.next()) {
    if (sent_ == 0) return "a reply came that nothing had asked for";
    answer_first(std::move(*reply));
  }
  if (reader.fault().empty()) return std::nullopt;
  return reader.fault();
}

void CallQueue::fail_sent(const std::string& cause) {
  reader_.reset();
  while (sent_ > 0) answer_first({RedisResult::Outcome::unknown, cause});
}

void CallQueue::fail_all(const std::string& cause) {
  fail_sent(cause);
  unsent_ = {};
  for (Call& call : std::exchange(calls_, {})) call.caller.complete({RedisResult::Outcome::not_sent, cause});
}

}  // namespace sluice::redis
