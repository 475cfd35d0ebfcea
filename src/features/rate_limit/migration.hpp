#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>

#include "features/rate_limit/key_spelling.hpp"
#include "features/rate_limit/shared_limits.hpp"

namespace sluice::features::rate_limit {

// Moves a zone's counts from the names that format 1 gave them, which held secrets and undecoded parameters, to the
// names that they have now. It happens once for a fleet, and a key in Redis records that it has.
class Migration {
 public:
  struct Plan {
    std::string zone;
    std::string key_start;  // after the prefix, up to the brace
    Policy policy;
    KeySpelling spelling;
  };

  // Absent if no key of the zone can have changed its name.
  static std::optional<PerWorker<Migration>> of(const Plan& plan, const RedisHandle& redis, Loader& loader);

  struct Progress {
    std::atomic<bool> has_runner{false};
    std::atomic<bool> holds_requests{true};
    std::atomic<bool> is_done{false};
  };

  Migration(Loop& loop, std::shared_ptr<SharedLimits> limits, Plan plan, std::shared_ptr<Progress> progress);
  ~Migration();

  bool holds_requests() const { return progress_->holds_requests; }
  // Ends when a request would find its count, or after a few seconds.
  Task<> wait();

 private:
  enum class Outcome { done, in_other_hands, failed };

  Task<> run();
  Task<Outcome> try_once();
  Task<bool> move_all(std::string server);
  Task<bool> move(std::string old_key);
  Task<bool> add_count(std::string key, Reading old);

  Loop& loop_;
  std::shared_ptr<SharedLimits> limits_;
  Plan plan_;
  std::shared_ptr<Progress> progress_;
  std::string start_;
  std::string record_;
  std::set<std::string> handled_;
  bool is_runner_ = false;
  Task<> task_;
};

}  // namespace sluice::features::rate_limit
