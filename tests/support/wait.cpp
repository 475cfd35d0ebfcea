#include "support/wait.hpp"

#include <algorithm>
#include <exception>
#include <thread>
#include <vector>

namespace sluice::test {

using Clock = std::chrono::steady_clock;

bool eventually(const std::function<bool()>& condition, Duration timeout) {
  const auto deadline = Clock::now() + timeout;
  for (Duration gap = 1ms; !condition(); gap = std::min(gap + 1ms, 20ms)) {
    if (Clock::now() >= deadline) return false;
    pace(gap);
  }
  return true;
}

bool throughout(Duration period, const std::function<bool()>& condition) {
  return !eventually([&] { return !condition(); }, period);
}

void pace(Duration gap) { std::this_thread::sleep_for(gap); }

void in_parallel(int count, const std::function<void(int)>& job) {
  std::vector<std::exception_ptr> errors(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] {
      try {
        job(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    });
  }
  for (auto& thread : threads) thread.join();
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace sluice::test
