#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sluice/pipeline/handler.hpp"

namespace sluice::features::lua {

class Run;

bool has_no_body(const Exchange& exchange);

// What a script prints. It is held back until the script flushes or prints much, so most replies are one write.
class Reply {
 public:
  explicit Reply(Run& run) : run_(run) {}

  // From here on the script may not change the head.
  void begin();
  std::string& unsent() { return unsent_; }
  // Starts to send what has been printed, and goes on without the script.
  void flush();
  void end();
  // The thread is woken when all that was flushed has been sent.
  void tell_when_sent(std::uint64_t thread_id) { waiters_.push_back(thread_id); }
  // For when the script is over.
  Step conclude();

  bool has_begun() const { return has_begun_; }
  bool has_ended() const { return has_ended_; }
  bool has_failed() const { return has_failed_; }
  bool is_sending() const { return sender_.running(); }

 private:
  void cut_to_length(std::string& piece);
  Task<> send();
  Task<Verdict> send_rest();

  Run& run_;
  std::string unsent_;
  std::optional<std::uint64_t> bytes_owed_;  // by a Content-Length of the script's own
  std::vector<std::uint64_t> waiters_;
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool has_failed_ = false;
  Task<> sender_;
};

}  // namespace sluice::features::lua
