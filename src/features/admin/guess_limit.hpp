#pragma once

#include <mutex>

#include "sluice/base/address.hpp"
#include "sluice/base/clock.hpp"
#include "sluice/base/lru_cache.hpp"

namespace sluice::features::admin {

// Counts each address's wrong tokens. Any thread may use it.
class GuessLimit {
 public:
  // How long until the address may try again. It is zero if the address may try now.
  Duration wait_for(const IpAddress& address);
  void count_wrong(const IpAddress& address);

 private:
  struct Window {
    Instant ends;
    int wrong;
  };

  std::mutex mutex_;
  LruCache<Window> windows_{4 * 1024 * 1024};
};

}  // namespace sluice::features::admin
