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
  // One connection's view of one subject, such as `redis "main"`.
  class Witness {
   public:
    Witness(std::shared_ptr<OutageLog> log, std::string subject, Level level = Level::error)
        : log_(std::move(log)), subject_(std::move(subject)), level_(level) {}
    Witness(Witness&& other) noexcept = default;
    ~Witness();

    void saw_failure(std::string_view cause);
    void saw_success();

   private:
    // Whether this was the first to see the outage, or the last.
    bool count(int change);

    std::shared_ptr<OutageLog> log_;
    std::string subject_;
    Level level_;
    bool failing_ = false;
  };

 private:
  std::mutex mutex_;
  std::map<std::string, int> witnesses_by_subject_;
};

}  // namespace sluice::redis
