#pragma once

#include <string>

#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// Gives a reply to its client at no more than `rate` bytes a second. As in nginx, the first `free_bytes` and the first
// second's share go at once. It comes after the reply buffer, so that the backend is not held back.
class Throttle final : public ReplySink {
 public:
  Throttle(Exchange& exchange, std::uint64_t rate, std::uint64_t free_bytes)
      : exchange_(exchange), rate_(static_cast<double>(rate)), credit_(static_cast<double>(free_bytes) + rate_) {}

  Task<bool> write(Piece piece) override;
  Task<bool> write_file(FileRange range, bool last) override;
  void copy_pending_output() override;

 private:
  // Waits until some of the bytes may go, and returns how many.
  Task<std::uint64_t> take_credit(std::uint64_t wanted);

  Exchange& exchange_;
  double rate_;
  double credit_;  // The bytes that were allowed at `started_`, less those that have been sent.
  Instant started_ = Clock::now();
  std::string_view unsent_;
  std::string copy_;
};

}  // namespace sluice
