#pragma once

#include <map>
#include <mutex>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/log.hpp"

namespace sluice::redis {

// What is wrong with a Redis that answers, such as being full. Each alert is logged once for the process, and stands
// until it has not been raised for a few seconds. Any thread may use it.
class Alerts {
 public:
  explicit Alerts(std::string subject) : subject_(std::move(subject)) {}

  // `condition` follows the subject in a sentence. An error makes the Redis "degraded".
  void raise(Level level, const std::string& condition);
  void clear_lapsed();
  void note_move(const std::string& from, const std::string& to);
  void report(nlohmann::json& status) const;

 private:
  struct Alert {
    Level level;
    Instant lapses;
  };

  std::string subject_;
  mutable std::mutex mutex_;
  std::map<std::string, Alert> standing_;
  std::pair<std::string, std::string> last_move_;
};

}  // namespace sluice::redis
