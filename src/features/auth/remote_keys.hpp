#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "features/auth/key_set.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::auth {

// One worker's copy of the key set at an `auth_jwt_key_url`. While fetching fails, the last good one stays in use for a
// time.
class RemoteKeys {
 public:
  struct Source {
    HttpUrl url;
    std::string shown;
    Duration refresh;
    Duration max_stale;
    std::optional<TlsContext> tls;
    std::shared_ptr<std::atomic<bool>> failing;  // shared by the workers, so that the process logs a change once
  };

  static PerWorker<RemoteKeys> of(const Directive& directive, Loader& loader);
  RemoteKeys(Loop& loop, Source source);

  // Null until a fetch has succeeded, and when none has for too long.
  const KeySet* current() const { return keys_.get(); }
  // For a token that no key verifies, as after a rotation. Waits for a fetch, unless one was asked for just now.
  Task<> look_again();

 private:
  void start_fetch();
  Task<> fetch_keys();
  std::string adopt(const Fetched& fetched);

  Source source_;
  Dialer dialer_;
  std::unique_ptr<const KeySet> keys_;
  bool is_stale_ = false;
  Instant quiet_until_;
  std::vector<Completion<bool>> waiters_;
  Deferred wake_waiters_;
  Timer next_fetch_;
  Timer too_stale_;
  Task<> fetcher_;
};

}  // namespace sluice::features::auth
