#pragma once

#include <memory>
#include <string>

#include "features/cache/cacheability.hpp"
#include "features/cache/entry.hpp"
#include "sluice/net/file.hpp"

namespace sluice::features::cache {

class FillLock;

// Says when a request that finds no fresh entry in a folder fills it.
struct FillRules {
  auto operator<=>(const FillRules&) const = default;

  bool waits = true;  // The request waits for a fill that is running, until that is `lock_age` old.
  Duration lock_age = forever;
  bool serves_stale_meanwhile = false;
  std::uint32_t min_uses = 1;
};

// Says which entry a request wants.
struct LookupRequest {
  auto operator<=>(const LookupRequest&) const = default;

  std::string name;  // This is the cache key, or its digest.
  std::string public_prefix;
  std::string scope;
  std::string vary;
  std::string variant;
  Sharing required_sharing = Sharing::anonymous;
  bool replaces = false;  // The request replaces the stored entry without reading it.
  bool uses_near_cache = true;
  bool may_fill = true;
  FillRules fill_rules;
};

// An entry together with its age, its expiry times and who may be served it.
struct CachedReply {
  // Sets the times of a reply that has just arrived.
  void start_lifetime(const Cacheability& cacheability, Duration fresh) {
    fetched_at = Clock::now();
    generated_at = fetched_at - cacheability.age;
    fresh_until = fetched_at + fresh;
    stale_until = fresh_until + cacheability.stale;
    sharing = cacheability.sharing;
  }

  std::shared_ptr<const Entry> entry;
  Instant generated_at;
  Instant fetched_at;
  Instant fresh_until;
  Instant stale_until;
  Sharing sharing = Sharing::anonymous;
  FileRange body_file;  // This has no file if the body is inside the entry.
};

// What a lookup found, and what the request should do next.
struct LookupResult {
  enum class Action {
    serve,            // Serve the cached reply.
    fill,             // Fill the entry. The result holds the lock, and may hold an expired entry.
    fill_after_pass,  // Fill the entry as above, although the last reply could not be stored.
    wait,             // Wait for another request's fill, and look the key up again.
    pass,             // Go to the origin, and store nothing.
    vary_changed,     // Look the key up again with the result's `vary`.
    damaged,          // The entry is damaged or missing. Purge the key, and look it up again.
    unavailable,      // The lookup failed, so bypass the cache.
  };

  Action action;
  CachedReply cached;
  std::string vary;
  std::shared_ptr<FillLock> lock;
};

}  // namespace sluice::features::cache
