#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice {

struct LimitAnswer {
  enum class Outcome { passed, rejected, unavailable, missing_key, bad_cost };
  struct Usage {
    std::int64_t limit;
    std::int64_t remaining;
    std::int64_t seconds_to_reset;  // After a refusal, this is the time until the request would pass.
  };

  Outcome outcome;
  std::optional<Usage> usage;  // The usage is absent if nothing was counted.
};

// Charges one zone, and leaves the reply to the caller.
class Limiter {
 public:
  virtual ~Limiter() = default;
  // An absent argument is taken from the zone's own templates. The key must last as long as the request. The request
  // holds any concurrency slot until it ends.
  virtual Task<LimitAnswer> take(Exchange& exchange, std::optional<std::string_view> key,
                                 std::optional<std::int64_t> cost) const = 0;
};

// A feature with this base offers its zones to other features that choose a zone at request time.
class LimitZones {
 public:
  virtual ~LimitZones() = default;
  virtual StringMap<std::shared_ptr<const Limiter>> limiters(RouteBuilder& route) = 0;
};

}  // namespace sluice
