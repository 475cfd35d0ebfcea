#pragma once

#include <algorithm>

#include "sluice/base/clock.hpp"

namespace sluice {

// Bounds the frames that cost the server work and carry no request or data, such as pings, settings and resets. It is a
// token bucket that useful traffic also refills, so a busy client that behaves well never empties it.
class Http2FloodGuard {
 public:
  static constexpr int capacity = 2000;
  static constexpr int tokens_per_second = 100;

  // These return false once the client has used up its allowance.
  bool allow_overhead_frame() { return spend(1); }
  bool allow_refusal() { return spend(5); }
  bool allow_protocol_error() { return spend(20); }

  void note_request() { earn(4); }
  void note_data() { earn(2); }

 private:
  void earn(int tokens) { tokens_ = std::min(capacity, tokens_ + tokens); }

  bool spend(int tokens) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(Clock::now() - refilled_at_);
    refilled_at_ += seconds;
    earn(static_cast<int>(std::min<std::int64_t>(seconds.count() * tokens_per_second, capacity)));
    tokens_ = std::max(tokens_ - tokens, -1);
    return tokens_ >= 0;
  }

  int tokens_ = capacity;
  Instant refilled_at_ = Clock::now();
};

}  // namespace sluice
