#include "features/lua/captured_log.hpp"

#include "sluice/base/unix_time.hpp"

namespace sluice::features::lua {

void CapturedLog::write(std::string_view lines, std::optional<Level> level) {
  if (level < least_level.load()) return;
  lines.remove_suffix(1);
  const std::lock_guard lock{mutex_};
  lines_.push_back({*level, unix_time<Duration>(), std::string{lines}});
  for (bytes_ += sizeof(Line) + lines.size(); bytes_ > most_bytes_;) remove_oldest();
}

std::optional<CapturedLog::Line> CapturedLog::take() {
  const std::lock_guard lock{mutex_};
  return lines_.empty() ? std::nullopt : std::optional{remove_oldest()};
}

CapturedLog::Line CapturedLog::remove_oldest() {
  Line oldest = std::move(lines_.front());
  lines_.pop_front();
  bytes_ -= sizeof(Line) + oldest.text.size();
  return oldest;
}

}  // namespace sluice::features::lua
