#pragma once

#include <map>
#include <string>

#include "features/rate_limit/redis_store.hpp"

namespace sluice::features::rate_limit {

// Tracks the concurrency slots that one worker's requests hold in Redis, and renews each lease before it expires.
// Renewal also records the slots that were granted during a Redis outage.
class SlotLeases {
  using ByRenewal = std::multimap<Instant, const Check*>;

 public:
  SlotLeases(Loop& loop, RedisStore& store) : store_(store), timer_(loop, [this] { renew_due(); }) {}

  static std::string new_name();

  // The check must stay at the same address until release() is called.
  void hold(const Check& check);
  void release(const Check& check);

 private:
  void renew_due();

  RedisStore& store_;
  ByRenewal by_renewal_;
  std::unordered_map<const Check*, ByRenewal::iterator> held_;
  Timer timer_;
};

}  // namespace sluice::features::rate_limit
