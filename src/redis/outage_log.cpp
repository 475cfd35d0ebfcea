#include "redis/outage_log.hpp"

#include <utility>

namespace sluice::redis {

OutageLog::Reporter::~Reporter() {
  if (log_ && failing_) count(-1);
}

bool OutageLog::Reporter::count(int change) {
  const std::lock_guard lock{log_->mutex_};
  const int reporters = log_->failing_by_subject_[subject_] += change;
  if (reporters == 0) log_->failing_by_subject_.erase(subject_);
  return reporters == (change > 0 ? 1 : 0);
}

void OutageLog::Reporter::report_failure(std::string_view cause) {
  if (!std::exchange(failing_, true) && count(1)) log(level_, "{} is down: {}", subject_, cause);
}

void OutageLog::Reporter::report_success() {
  if (std::exchange(failing_, false) && count(-1)) log(Level::notice, "{} is up again", subject_);
}

}  // namespace sluice::redis
