#pragma once

#include <string>

#include "features/cache/fill_lock.hpp"
#include "features/cache/redis_scripts.hpp"

namespace sluice::features::cache {

class RedisStore;

// A fill lock that is exclusive across all gateways. It is a lease in Redis, which this object renews while it exists.
class RedisFillLock final : public FillLock {
 public:
  RedisFillLock(RedisStore& store, LookupRequest lookup, std::string owner);
  ~RedisFillLock() override { end_lease(LockCommand::release, Duration{0}); }

  std::uint64_t largest_body() const override { return 1024 * 1024; }
  Task<> store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant) override;

 private:
  void release(Outcome outcome, Duration time) override;
  void end_lease(LockCommand command, Duration pass_for);
  Task<> keep_renewing();

  RedisStore& store_;
  std::string owner_;
  bool is_held_ = true;
  Task<> renewing_;
};

}  // namespace sluice::features::cache
