#pragma once

#include <map>
#include <string>

#include "features/rate_limit/redis_store.hpp"

namespace sluice::features::rate_limit {

// The concurrency slots that one worker's requests hold in Redis. It renews each before its lease lapses, which
// also writes back those that were granted while Redis was away.
class Leases {
  using ByRenewal = std::multimap<Instant, const Claim*>;

 public:
  Leases(Loop& loop, RedisStore& store) : store_(store), timer_(loop, [this] { renew_due(); }) {}

  static std::string new_name();

  // The claim must stay in place until it is released.
  void hold(const Claim& claim);
  void release(const Claim& claim);

 private:
  void renew_due();

  RedisStore& store_;
  ByRenewal by_renewal_;
  std::unordered_map<const Claim*, ByRenewal::iterator> held_;
  Timer timer_;
};

}  // namespace sluice::features::rate_limit
