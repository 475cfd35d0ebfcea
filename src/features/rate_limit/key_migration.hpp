#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>

#include "features/rate_limit/key_encoding.hpp"
#include "features/rate_limit/redis_zones.hpp"

namespace sluice::features::rate_limit {

// Moves a zone's counts from their format 1 key names, which held secrets and undecoded parameters, to the current
// names. One gateway does this for all, and a key in Redis records that the migration is done.
class KeyMigration {
 public:
  struct Plan {
    std::string zone;
    // This is the part of a key name from the end of the prefix to the opening brace.
    std::string key_prefix;
    Policy policy;
    KeyEncoding encoding;
  };

  // Returns nothing if the zone's key names are the same in both formats.
  static std::optional<PerWorker<KeyMigration>> of(const Plan& plan, const RedisHandle& redis, Loader& loader);

  struct Progress {
    std::atomic<bool> has_runner{false};
    std::atomic<bool> blocks_requests{true};
    std::atomic<bool> is_done{false};
  };

  KeyMigration(Loop& loop, std::shared_ptr<RedisZones> limits, Plan plan, std::shared_ptr<Progress> progress);
  ~KeyMigration();

  bool blocks_requests() const { return progress_->blocks_requests; }
  // Waits until the counts have been moved, but for a few seconds at most.
  Task<> wait();

 private:
  enum class Outcome { done, locked_by_other_gateway, failed };

  Task<> run();
  Task<Outcome> try_once();
  Task<bool> move_all(std::string server);
  Task<bool> move(std::string old_key);
  Task<bool> add_count(std::string key, CheckResult old);

  Loop& loop_;
  std::shared_ptr<RedisZones> limits_;
  Plan plan_;
  std::shared_ptr<Progress> progress_;
  std::string key_prefix_;
  std::string marker_key_;
  std::set<std::string> handled_;
  bool is_runner_ = false;
  Task<> task_;
};

}  // namespace sluice::features::rate_limit
