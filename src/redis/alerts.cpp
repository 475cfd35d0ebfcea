#include "redis/alerts.hpp"

#include <nlohmann/json.hpp>

namespace sluice::redis {

void Alerts::raise(Level level, const std::string& condition) {
  constexpr Duration lifetime{3000};
  const std::lock_guard lock{mutex_};
  const bool is_new = active_.insert_or_assign(condition, Alert{level, Clock::now() + lifetime}).second;
  if (is_new) log(level, "{} {}", subject_, condition);
}

void Alerts::clear_expired() {
  const std::lock_guard lock{mutex_};
  std::erase_if(active_, [this](const auto& entry) {
    const auto& [condition, alert] = entry;
    if (Clock::now() < alert.expires) return false;
    log(Level::notice, "this is over: {} {}", subject_, condition.substr(0, condition.find_first_of(",;")));
    return true;
  });
}

void Alerts::log_primary_change(const std::string& from, const std::string& to) {
  const std::lock_guard lock{mutex_};
  if (std::exchange(last_primary_change_, {from, to}) == std::pair{from, to}) return;
  log(Level::warn, "{} has moved from {} to {}", subject_, from, to);
}

void Alerts::report(nlohmann::json& status) const {
  const std::lock_guard lock{mutex_};
  for (const auto& [condition, alert] : active_) {
    if (alert.level >= Level::error && status["status"] == "up") {
      status["status"] = "degraded";
      status["cause"] = "it " + condition;
    } else {
      status["warnings"].push_back("it " + condition);
    }
  }
}

}  // namespace sluice::redis
