#pragma once

#include <memory>
#include <string>

#include "features/cache/cacheability.hpp"
#include "features/cache/entry.hpp"

namespace sluice::features::cache {

class FillLock;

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
};

// An entry together with its age, its expiry times and who may be served it.
struct CachedReply {
  std::shared_ptr<const Entry> entry;
  Instant generated_at;
  Instant fetched_at;
  Instant fresh_until;
  Instant stale_until;
  Sharing sharing = Sharing::anonymous;
};

// What a lookup in Redis found, and what the request should do next.
struct LookupResult {
  enum class Action {
    serve,            // Serve the cached reply.
    fill,             // Fill the entry. The result holds the lock, and may hold an expired entry.
    fill_after_pass,  // Fill the entry as above, although the last reply could not be stored.
    wait,             // Wait for another request's fill, and look the key up again.
    pass,             // Go to the origin, and store nothing.
    vary_changed,     // Look the key up again with the result's `vary`.
    damaged,          // The entry failed its checksum. Purge the key, and look it up again.
    unavailable,      // The lookup failed, so bypass the cache.
  };

  Action action;
  CachedReply cached;
  std::string vary;
  std::shared_ptr<FillLock> lock;
};

}  // namespace sluice::features::cache
