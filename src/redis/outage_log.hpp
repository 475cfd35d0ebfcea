#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "sluice/base/log.hpp"

namespace sluice::redis {

// Logs the start and the end of an outage once for the process, however many connections see it.
class OutageLog {
 public:
  // Reports one connection's failures and successes for a subject, such as `redis "main"`.
  class Reporter {
   public:
    Reporter(std::shared_ptr<OutageLog> log, std::string subject, Level level = Level::error)
        : log_(std::move(log)), subject_(std::move(subject)), level_(level) {}
    Reporter(Reporter&& other) noexcept = default;
    ~Reporter();

    void report_failure(std::string_view cause);
    void report_success();

   private:
    // Changes the number of failing reporters, and returns true if that starts or ends the outage.
    bool count(int change);

    std::shared_ptr<OutageLog> log_;
    std::string subject_;
    Level level_;
    bool failing_ = false;
  };

 private:
  std::mutex mutex_;
  std::map<std::string, int> failing_by_subject_;
};

}  // namespace sluice::redis
