#pragma once

#include <deque>
#include <memory>

#include "features/rate_limit/claim.hpp"

namespace sluice::features::rate_limit {

// One key's usage in the local store. The state and the arithmetic are those of actions.lua and algorithms.lua,
// which explain them. Both work in doubles, so that they round alike.
struct MeterState {
  struct LogEntry {
    double time;
    double amount;
  };

  double used = 0;
  double at = 0;
  double a = 0;
  double ends = 0;  // when it stops mattering
  double override_limit = 0;
  double override_ends = 0;
  std::unique_ptr<std::deque<LogEntry>> log;  // numbered from `a`
};

// A claim against a state, at one moment.
class Meter {
 public:
  Meter(MeterState& state, Claim& claim, std::int64_t now);

  bool fits() const;
  // Fills in the claim's reading. For a take, `granted` says whether every claim of the request fits.
  void apply(Action action, bool granted);

 private:
  bool is(Algorithm algorithm) const { return claim_.policy.algorithm == algorithm; }
  bool is_fixed() const { return is(Algorithm::fixed_window) || is(Algorithm::clock_window); }
  double refill() const { return quota_ > 0 ? quota_ : static_cast<double>(claim_.policy.limit); }
  void set_quota(double quota);
  void advance();
  double usage() const;
  double reset() const;
  double wait() const;
  double retry_after() const;
  double take();
  void refund();

  MeterState& s_;
  Claim& claim_;
  double now_;
  double window_;
  double cost_;
  double quota_ = 0;
  double capacity_ = 0;
};

}  // namespace sluice::features::rate_limit
