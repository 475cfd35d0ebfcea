#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "features/rate_limit/key_encoding.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::features::rate_limit {

// This process's decision counters and most refused keys for one zone.
class ZoneTotals {
 public:
  struct RefusedKey {
    std::string key;
    std::string storage_key;
    bool is_address = false;
    std::int64_t refusals = 0;
    std::int64_t inherited = 0;  // This is the weight of the key that this key replaced.
  };

  ZoneTotals(const std::string& zone, Metrics& metrics);

  void record_refusal(const ClientKey& client_key, std::string_view storage_key);
  // Returns the keys with the most refused first. The counts are lower bounds.
  std::vector<RefusedKey> most_refused();

  const std::shared_ptr<Counter> passed;
  const std::shared_ptr<Counter> rejected;
  const std::shared_ptr<Counter> shadow_rejected;
  const std::shared_ptr<Counter> without_redis;
  const std::shared_ptr<Counter> refused_requests;  // All zones share this counter.

 private:
  std::mutex mutex_;
  std::vector<RefusedKey> refused_;
};

}  // namespace sluice::features::rate_limit
