#pragma once

#include <map>
#include <mutex>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/log.hpp"

namespace sluice::redis {

// Tracks the problems of a Redis that still answers, such as being full. Each alert is logged once for the process, and
// stays active until it has not been raised for a few seconds. The class is thread-safe.
class Alerts {
 public:
  explicit Alerts(std::string subject) : subject_(std::move(subject)) {}

  // `condition` completes a sentence that starts with the subject. An alert at error level marks Redis "degraded".
  void raise(Level level, const std::string& condition);
  void clear_expired();
  void log_primary_change(const std::string& from, const std::string& to);
  void report(nlohmann::json& status) const;

 private:
  struct Alert {
    Level level;
    Instant expires;
  };

  std::string subject_;
  mutable std::mutex mutex_;
  std::map<std::string, Alert> active_;
  std::pair<std::string, std::string> last_primary_change_;
};

}  // namespace sluice::redis
