#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sluice/pipeline/handler.hpp"

namespace sluice {
class Stream;
}

namespace sluice::features::lua {

class ScriptRun;

bool has_no_body(const Exchange& exchange);

// The output of ngx.print() and ngx.say(). It is buffered until the script flushes or the buffer fills, so most replies
// take one write.
class ScriptOutput {
 public:
  explicit ScriptOutput(ScriptRun& run) : run_(run) {}

  // Fixes the status and the headers, which the script may not change afterwards.
  void begin();
  std::string& unsent() { return unsent_; }
  // From here on the script writes the whole reply itself, so output goes to the connection as it is.
  void send_raw(Stream& connection);
  bool is_raw() const { return raw_ != nullptr; }
  // Starts to send the buffered output. The script does not wait for the write.
  void flush();
  void end();
  // Wakes the thread when all flushed output has been sent.
  void wake_when_sent(std::uint64_t thread_id) { waiters_.push_back(thread_id); }
  // Completes the reply after the script has ended.
  Step finalize();

  bool has_begun() const { return has_begun_; }
  bool has_ended() const { return has_ended_; }
  bool has_failed() const { return has_failed_; }
  bool is_sending() const { return sender_.running(); }

 private:
  void truncate_to_content_length(std::string& piece);
  Task<> send();
  Task<Verdict> send_rest();

  ScriptRun& run_;
  std::string unsent_;
  Stream* raw_ = nullptr;
  std::optional<std::uint64_t> bytes_remaining_;  // This counts down from a Content-Length that the script has set.
  std::vector<std::uint64_t> waiters_;
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool has_failed_ = false;
  Task<> sender_;
};

}  // namespace sluice::features::lua
