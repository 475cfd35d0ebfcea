#pragma once

#include "features/rate_limit/zone_storage.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice::features::rate_limit {

// Lets another feature charge one zone. These charges are independent of `rate_limit`, which still charges the zone.
class ExportedLimiter final : public Limiter {
 public:
  explicit ExportedLimiter(const ZoneStorage& storage) : storage_(storage) {}

  Task<LimitAnswer> take(Exchange& exchange, LimitRequest request) const override;
  LimitAnswer add(Exchange& exchange, LimitRequest request) const override;
  bool settle(Exchange& exchange, std::int64_t cost) const override;

 private:
  const ZoneStorage& storage_;
};

}  // namespace sluice::features::rate_limit
