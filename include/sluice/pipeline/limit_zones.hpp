#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice {

struct LimitAnswer {
  enum class Outcome { passed, rejected, unavailable, missing_key, bad_cost, bad_rate, needs_request };
  struct Usage {
    std::int64_t limit;
    std::int64_t remaining;
    std::int64_t seconds_to_reset;  // After a refusal, this is the time until the request would pass.
  };

  Outcome outcome;
  std::optional<Usage> usage;  // The usage is absent if nothing was counted.
};

// What is absent is taken from the zone's own templates. The texts must last as long as the request.
struct LimitRequest {
  std::optional<std::string_view> key;
  std::optional<std::int64_t> cost;
  std::optional<std::string_view> rate;  // This counts only in a zone whose rate is a variable.
};

// A feature that estimates a request's cost puts this in the request's state, so that a limit knows how firm it is.
struct CostEstimate {
  std::int64_t total = 0;
  std::int64_t guessed = 0;  // Nothing in the request stands behind this part of the total.
};

// Charges one zone, and leaves the reply to the caller. Work that has no request passes an Exchange that has a worker
// and no route, and calls its end() in the end.
class Limiter {
 public:
  virtual ~Limiter() = default;

  // The request holds any concurrency slot until it ends.
  virtual Task<LimitAnswer> take(Exchange& exchange, LimitRequest request) const = 0;
  // Counts a cost that has been incurred already, even into debt, and does not wait.
  virtual LimitAnswer add(Exchange& exchange, LimitRequest request) const = 0;
  // Settles the request's latest open reservation in the zone. Gives false if there is none, or the cost is not valid.
  virtual bool settle(Exchange& exchange, std::int64_t cost) const = 0;
};

// Counts the requests of a log. Between begin() and end(), predict_request() applies the limits to the request.
class LimitSimulation {
 public:
  virtual ~LimitSimulation() = default;

  virtual void begin(Exchange& exchange, std::int64_t unix_ms) = 0;
  virtual void end(Exchange& exchange) = 0;
  // An array with one object for each zone.
  virtual nlohmann::json report(std::size_t most_keys) const = 0;
};

// A feature with this base offers its zones to other features that choose a zone at request time.
class LimitZones {
 public:
  virtual ~LimitZones() = default;
  virtual StringMap<std::shared_ptr<const Limiter>> limiters(RouteBuilder& route) = 0;
  // Gives back what the request has been charged so far, without waiting.
  virtual void refund(Exchange& exchange) const = 0;
  // Zones that read a variable with source::unlogged are not judged.
  virtual std::unique_ptr<LimitSimulation> simulate() const = 0;
};

}  // namespace sluice
