#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "features/auth/key_set.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::auth {

// One worker's copy of the key set at an `auth_jwt_key_url`. While fetches fail, the last good copy stays in use for
// `max_stale`.
class RemoteKeys {
 public:
  struct Source {
    HttpUrl url;
    std::string shown;
    Duration refresh;
    Duration max_stale;
    std::optional<TlsContext> tls;
    // The workers share this flag, so the process logs each change once.
    std::shared_ptr<std::atomic<bool>> failing;
  };

  static PerWorker<RemoteKeys> of(const Directive& directive, Loader& loader);
  RemoteKeys(Loop& loop, Source source);

  // Returns null before the first successful fetch, and after fetches have failed for `max_stale`.
  const KeySet* current() const { return keys_.get(); }
  // Waits for a fetch of the keys, unless one was requested recently. Call this when no key verifies a token, as after
  // a key rotation.
  Task<> refresh_on_demand();

 private:
  void start_fetch();
  Task<> fetch_keys();
  std::string update_keys(const Fetched& fetched);

  Source source_;
  Dialer dialer_;
  std::unique_ptr<const KeySet> keys_;
  bool is_stale_ = false;
  Instant next_on_demand_at_;
  std::vector<Completion<bool>> waiters_;
  Deferred wake_waiters_;
  Timer next_fetch_;
  Timer too_stale_;
  Task<> fetcher_;
};

}  // namespace sluice::features::auth
