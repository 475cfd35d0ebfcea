#pragma once

#include <cstdint>
#include <string>

#include "features/cache/cacheability.hpp"
#include "features/cache/lookup.hpp"
#include "features/cache/store.hpp"
#include "sluice/base/task.hpp"
#include "sluice/net/file.hpp"

namespace sluice::features::cache {

// Holds a body that is too large for memory while it arrives.
class BodySpool {
 public:
  // A body up to this size is kept inside its entry.
  static constexpr std::size_t largest_inline_body = 64 * 1024;

  virtual ~BodySpool() = default;

  // Gives false if there is no room, and then what was appended earlier can still be read.
  virtual Task<bool> append(std::string bytes) = 0;
  virtual FileRange range() const = 0;
};

// The right to fill one variant of a key. A purge of the key takes it away, and destroying the object releases it.
class FillLock {
 public:
  FillLock(Store& store, LookupRequest lookup) : store_(store), lookup_(std::move(lookup)) {}
  FillLock(const FillLock&) = delete;
  virtual ~FillLock() = default;

  Store& store() const { return store_; }
  virtual std::uint64_t largest_body() const = 0;
  // Returns null if the store keeps every body inside its entry.
  virtual BodySpool* spool() { return nullptr; }

  // Stores the entry, releases the lock and sets the times in `cached`. `variant` is the filling request's variant
  // under the reply's Vary.
  virtual Task<> store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant) = 0;

  // Releases the lock after a reply that shows nothing about whether the next can be stored.
  void release_unchanged() { release(Outcome::keep, Duration{0}); }
  // Releases the lock after a failure. The stored entry stays, and for a moment other requests do not wait for a fill.
  void release_after_failure() { release(Outcome::keep, Duration{1000}); }
  // Releases the lock after an uncacheable reply. For a longer time, other requests do not wait for a fill. Such a
  // reply to a request with credentials does not show that the anonymous entry is outdated.
  void release_as_uncacheable() {
    release(lookup_.required_sharing == Sharing::anonymous ? Outcome::discard : Outcome::keep, Duration{30'000});
  }
  // Releases the lock after the origin has failed. A stale entry is then served for a while before the next refresh.
  void back_off(Duration retry_after) { release(Outcome::back_off, retry_after); }

 protected:
  enum class Outcome { keep, discard, back_off };

  const LookupRequest& lookup() const { return lookup_; }

 private:
  // Only the first release counts.
  virtual void release(Outcome outcome, Duration time) = 0;

  Store& store_;
  LookupRequest lookup_;
};

}  // namespace sluice::features::cache
