#pragma once

#include "features/rate_limit/decision.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::rate_limit {

// Adds the RateLimit and X-RateLimit-* headers to a response.
class LimitHeaderFilter final : public HeaderFilter {
 public:
  LimitHeaderFilter(bool ietf, bool legacy) : ietf_(ietf), legacy_(legacy) {}
  void filter_head(Exchange& exchange) const override;

 private:
  bool ietf_;
  bool legacy_;
};

}  // namespace sluice::features::rate_limit
