#pragma once

#include <chrono>
#include <functional>

namespace sluice::test {

using namespace std::chrono_literals;
using Duration = std::chrono::milliseconds;

/// How long any one wait lasts before it fails. Only a failing test pays it, so it can suit a loaded machine.
inline constexpr Duration patience = 15s;

/// Polls until `condition` holds. False if it never did.
[[nodiscard]] bool eventually(const std::function<bool()>& condition, Duration timeout = patience);

/// True if `condition` holds all through `period`. For showing that something does not happen.
[[nodiscard]] bool throughout(Duration period, const std::function<bool()>& condition);

/// Spaces out a sender's writes. Never a way to wait for a result.
void pace(Duration gap = 1ms);

/// Runs `job(0)` to `job(count - 1)` at once, each on a thread, and rethrows the first exception.
void in_parallel(int count, const std::function<void(int)>& job);

}  // namespace sluice::test
