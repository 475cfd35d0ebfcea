#include "features/rate_limit/key_state.hpp"

#include <type_traits>

namespace sluice::features::rate_limit {
namespace {

std::int64_t whole(double value) { return static_cast<std::int64_t>(value); }

}  // namespace

double KeyState::usage_time_ms() const {
  if (const auto* fixed = std::get_if<FixedWindow>(&counter)) return fixed->first_hit_ms;
  if (const auto* log = std::get_if<SlidingLog>(&counter)) return log->newest_ms;
  if (const auto* sliding = std::get_if<SlidingWindow>(&counter)) return sliding->start_ms;
  if (const auto* bucket = std::get_if<TokenBucket>(&counter)) return bucket->updated_ms;
  return 0;
}

CheckEvaluator::CheckEvaluator(KeyState& state, Check& check, std::int64_t now_ms)
    : state_(state),
      check_(check),
      limit_{.now_ms = static_cast<double>(now_ms),
             .window_ms = static_cast<double>(check.policy.window_ms),
             .aligned_to_clock = check.policy.algorithm == Algorithm::clock_window},
      cost_(static_cast<double>(check.cost)) {
  set_quota(state.override_ends_ms > limit_.now_ms ? state.override_limit : static_cast<double>(check.policy.limit));
  switch (check.policy.algorithm) {
    case Algorithm::fixed_window:
    case Algorithm::clock_window: advance<FixedWindow>(); break;
    case Algorithm::sliding_log: advance<SlidingLog>(); break;
    case Algorithm::sliding_window: advance<SlidingWindow>(); break;
    case Algorithm::token_bucket: advance<TokenBucket>(); break;
    case Algorithm::concurrency: advance<Concurrency>(); break;
  }
}

void CheckEvaluator::set_quota(double quota) {
  limit_.quota = quota;
  limit_.capacity = static_cast<double>(check_.policy.capacity(whole(quota)));
  limit_.refill_per_window = quota > 0 ? quota : static_cast<double>(check_.policy.limit);
}

template <class Usage>
void CheckEvaluator::advance() {
  // A store serves one algorithm, so only a new key can hold the wrong type.
  auto* counter = std::get_if<Usage>(&state_.counter);
  if (!counter) counter = &state_.counter.emplace<Usage>();
  if constexpr (std::is_same_v<Usage, TokenBucket>) {
    // An expired bucket has refilled, perhaps at a rate that no longer applies.
    if (limit_.now_ms >= state_.expires_at_ms) counter->deficit_units = 0;
  }
  counter->advance(limit_);
  fits_ = cost_ == 0 || counter->usage(limit_) + cost_ <= limit_.capacity;
}

template <class Usage>
double CheckEvaluator::retry_after_ms(const Usage& counter) const {
  if (fits_) return 0;
  const bool is_lowered = whole(limit_.quota) < check_.policy.limit;
  const double override_left_ms = state_.override_ends_ms - limit_.now_ms;
  if (cost_ > limit_.capacity) return is_lowered ? override_left_ms : limit_.window_ms;
  const double wait_ms = counter.wait_ms(limit_, cost_);
  return std::max(1.0, is_lowered ? std::min(wait_ms, override_left_ms) : wait_ms);
}

template <class Usage>
void CheckEvaluator::apply_to(Usage& counter, Action action, bool granted) {
  const auto detail = static_cast<double>(check_.detail);
  const bool takes = action == Action::add || (action == Action::take && granted && fits_);
  double receipt = takes && cost_ > 0 ? counter.take(limit_, cost_, detail) : 0;
  if (action == Action::refund) {
    counter.refund(limit_, cost_, detail);
  } else if (action == Action::set_limit) {
    state_.override_limit = cost_;
    state_.override_ends_ms = limit_.now_ms + detail;
    set_quota(cost_);
  } else if (action == Action::reset) {
    // Concurrency slots are kept, because their requests are still running.
    if constexpr (!std::is_same_v<Usage, Concurrency>) counter = {};
    state_.override_ends_ms = 0;
    set_quota(static_cast<double>(check_.policy.limit));
  }
  if (action != Action::take && action != Action::add) receipt = at_least_zero(state_.override_ends_ms - limit_.now_ms);
  const double retry_ms = action == Action::take && !takes ? retry_after_ms(counter) : 0;
  const double reset_ms = counter.reset_ms(limit_);
  state_.expires_at_ms = std::max(limit_.now_ms + reset_ms, state_.override_ends_ms);
  check_.result = {
      whole(limit_.quota), whole(counter.usage(limit_)), whole(reset_ms), whole(retry_ms), whole(receipt), takes};
}

void CheckEvaluator::apply(Action action, bool granted) {
  std::visit([&](auto& counter) { apply_to(counter, action, granted); }, state_.counter);
}

}  // namespace sluice::features::rate_limit
