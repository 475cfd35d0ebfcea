#pragma once

#include <chrono>

namespace sluice {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = std::chrono::milliseconds;

// This duration is longer than any timeout, yet safe to add to an Instant.
inline constexpr Duration forever = std::chrono::hours{24 * 365 * 100};

inline Duration time_until(Instant deadline) { return std::chrono::ceil<Duration>(deadline - Clock::now()); }

}  // namespace sluice
