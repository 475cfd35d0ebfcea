#pragma once

#include <variant>

#include "features/rate_limit/algorithms.hpp"
#include "features/rate_limit/check.hpp"

namespace sluice::features::rate_limit {

// One key's usage and override in the local store. Times are Unix times.
struct KeyState {
  std::size_t heap_bytes() const {
    constexpr std::size_t empty_log_bytes = 700;
    const auto* sliding = std::get_if<SlidingLog>(&counter);
    return (latest_policy ? sizeof(Policy) : 0) +
           (sliding && sliding->log ? empty_log_bytes + sliding->log->entries.size() * sizeof(SlidingLog::Entry) : 0);
  }
  bool holds_slots() const {
    const auto* concurrency = std::get_if<Concurrency>(&counter);
    return concurrency && concurrency->slots > 0;
  }
  // Returns the time to which the usage is dated when it is written back to Redis.
  double usage_time_ms() const;

  std::variant<FixedWindow, SlidingLog, SlidingWindow, TokenBucket, Concurrency> counter;
  double expires_at_ms = 0;  // From this time on, the key has neither usage nor an override.
  double override_limit = 0;
  double override_ends_ms = 0;
  double ban_ends_ms = 0;
  std::unique_ptr<Policy> latest_policy;  // This is null unless the policy comes from variables.
};

// What sets a key apart from the others of its zone.
struct KeyExceptions {
  std::string name;
  std::int64_t override_limit;
  std::int64_t override_ends_ms;
  std::int64_t ban_ends_ms;
};

// Applies one check to a key's state at one moment. actions.lua does the same in Redis.
class CheckEvaluator {
 public:
  CheckEvaluator(KeyState& state, Check& check, std::int64_t now_ms);

  // Tells whether the cost was within the limit when the evaluator was made.
  bool fits() const { return fits_; }
  // Fills in the check's result, and may be called once. For a take, `granted` says whether the whole request fits.
  void apply(Action action, bool granted);

 private:
  void set_quota(double quota);
  template <class Usage>
  void advance();
  template <class Usage>
  void apply_to(Usage& counter, Action action, bool granted);
  template <class Usage>
  void change(Usage& counter, Action action);
  template <class Usage>
  double retry_after_ms(const Usage& counter) const;

  KeyState& state_;
  Check& check_;
  ActiveLimit limit_;
  double cost_;
  double needed_;  // A reservation of nothing still needs a budget that is not spent.
  double delay_ms_ = 0;
  bool fits_ = false;
};

}  // namespace sluice::features::rate_limit
