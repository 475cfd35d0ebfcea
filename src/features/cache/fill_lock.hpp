#pragma once

#include "features/cache/lookup.hpp"
#include "features/cache/redis_scripts.hpp"

namespace sluice::features::cache {

class Store;

// The exclusive right, across all gateways, to fill one variant of a key. It corresponds to nginx's `proxy_cache_lock`.
// The lock is a lease in Redis, which this object renews while it exists and releases when it is destroyed.
class FillLock {
 public:
  FillLock(Store& store, LookupRequest lookup, std::string owner);
  ~FillLock() { release(LockCommand::release, Duration{0}); }

  Store& store() const { return store_; }
  // Stores the entry, releases the lock and sets the times in `cached`. `variant` is the filling request's variant
  // under the reply's Vary.
  Task<> store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant);
  // Releases the lock after a failure. The stored entry stays, and for a moment other requests do not wait for a fill.
  void release_after_failure();
  // Releases the lock after an uncacheable reply. For a longer time, other requests do not wait for a fill.
  void release_as_uncacheable();
  // Releases the lock after the origin has failed. A stale entry is then served for a while before the next refresh.
  void back_off(Duration retry_after) { release(LockCommand::back_off, retry_after); }

 private:
  void release(LockCommand command, Duration pass_for);
  Task<> keep_renewing();

  Store& store_;
  LookupRequest lookup_;
  std::string owner_;
  bool is_held_ = true;
  Task<> renewing_;
};

}  // namespace sluice::features::cache
