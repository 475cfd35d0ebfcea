#include "redis/outage_log.hpp"

#include <utility>

namespace sluice::redis {

OutageLog::Witness::~Witness() {
  if (log_ && failing_) count(-1);
}

bool OutageLog::Witness::count(int change) {
  const std::lock_guard lock{log_->mutex_};
  const int witnesses = log_->witnesses_by_subject_[subject_] += change;
  if (witnesses == 0) log_->witnesses_by_subject_.erase(subject_);
  return witnesses == (change > 0 ? 1 : 0);
}

void OutageLog::Witness::saw_failure(std::string_view cause) {
  if (!std::exchange(failing_, true) && count(1)) log(level_, "{} is down: {}", subject_, cause);
}

void OutageLog::Witness::saw_success() {
  if (std::exchange(failing_, false) && count(-1)) log(Level::notice, "{} is up again", subject_);
}

}  // namespace sluice::redis
