#pragma once

#include <filesystem>
#include <list>

#include "features/cache/keys.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/base/text.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::cache {

// Takes keys out of Redis and of every near cache, for one worker.
class Purger {
 public:
  using Count = std::optional<std::int64_t>;  // of the keys that were there; absent if Redis failed

  struct Debts {
    std::shared_ptr<Counter> gauge;
    std::filesystem::path note;  // exists if a gateway stopped while it still owed invalidations
  };

  Purger(Loop& loop, Redis& redis, NearCache& near, Debts debts);
  ~Purger();

  // These take a key's name. If it fails or is cancelled, it is tried again until it succeeds.
  Task<Count> purge(std::string key);
  Task<Count> purge_prefix(std::string prefix);
  void owe(const std::string& key);
  // For a write that may still be running: the key is dropped again, several times within a minute.
  void purge_again_later(const std::string& key);
  // Whether Redis may still hold a value that is known to be old.
  bool owes(std::string_view key) const { return !owed_.empty() && (owed_.contains(key) || owed_.contains("")); }

 private:
  Task<Count> drop(std::string key);
  Task<Count> purge_matches(std::string server, std::size_t partition, std::string start, RedisWords arguments);
  Task<> pay_debts();
  Task<> purge_repeatedly(std::string key);

  Loop& loop_;
  Redis& redis_;
  NearCache& near_;
  Keys keys_;
  std::shared_ptr<Counter> gauge_;
  std::filesystem::path note_;
  std::list<Task<>> repeats_;
  StringMap<std::uint64_t> owed_;  // with the number of the latest debt; the empty key stands for all
  std::size_t owed_bytes_ = 0;
  std::uint64_t debts_ = 0;
  Task<> paying_;
};

}  // namespace sluice::features::cache
