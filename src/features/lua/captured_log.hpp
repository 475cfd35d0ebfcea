#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "sluice/base/log.hpp"

namespace sluice::features::lua {

// The newest lines of the error logs, which ngx.errlog reads. Any thread may use it.
class CapturedLog final : public LogOutput {
 public:
  struct Line {
    Level level;
    std::int64_t unix_ms;
    std::string text;
  };

  explicit CapturedLog(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  void write(std::string_view lines, std::optional<Level> level) override;
  // Removes and returns the oldest line.
  std::optional<Line> take();

  std::atomic<Level> least_level{Level::debug};

 private:
  Line remove_oldest();

  const std::size_t most_bytes_;
  std::mutex mutex_;
  std::deque<Line> lines_;
  std::size_t bytes_ = 0;
};

}  // namespace sluice::features::lua
