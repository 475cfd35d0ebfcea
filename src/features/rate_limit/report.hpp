#pragma once

#include "features/rate_limit/decision.hpp"
#include "sluice/pipeline/feature.hpp"

// How a decision is told to the client, and to templates.
namespace sluice::features::rate_limit {

inline std::int64_t whole_seconds(std::int64_t milliseconds) { return (milliseconds + 999) / 1000; }

// For a refusal, until the request would pass. Rounded up, so that waiting this long is enough.
std::int64_t seconds_to_reset(const Charge& charge);

class LimitHeaders final : public HeaderFilter {
 public:
  LimitHeaders(bool ietf, bool legacy) : ietf_(ietf), legacy_(legacy) {}
  void filter_head(Exchange& exchange) const override;

 private:
  bool ietf_;
  bool legacy_;
};

void declare_variables(Registry& registry);

}  // namespace sluice::features::rate_limit
