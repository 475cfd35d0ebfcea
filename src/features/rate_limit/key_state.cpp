#include "features/rate_limit/key_state.hpp"

#include <type_traits>

namespace sluice::features::rate_limit {
namespace {

constexpr double longest_ms = longest_time_ms;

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
      cost_(static_cast<double>(check.cost)),
      needed_(check.policy.reserves ? std::max(cost_, 1.0) : cost_) {
  if (check.policy.algorithm == Algorithm::calendar_window) {
    const Period period = check.policy.calendar.period_at(now_ms, check.policy.window_ms);
    limit_.period_start_ms = static_cast<double>(period.start_ms);
    limit_.period_end_ms = static_cast<double>(period.end_ms);
  }
  if (check.policy.is_variable && (!state.latest_policy || *state.latest_policy != check.policy))
    state.latest_policy = std::make_unique<Policy>(check.policy);
  set_quota(state.override_ends_ms > limit_.now_ms ? state.override_limit : static_cast<double>(check.policy.limit));
  switch (check.policy.algorithm) {
    case Algorithm::fixed_window:
    case Algorithm::calendar_window:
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
  if constexpr (std::is_same_v<Usage, FixedWindow>) {
    if (limit_.now_ms >= state_.expires_at_ms) counter->debt = 0;
  }
  counter->advance(limit_);
  if (state_.ban_ends_ms > limit_.now_ms) return;
  fits_ = needed_ == 0 || counter->usage(limit_) + needed_ <= limit_.capacity;
  if (fits_ || check_.policy.delay_ms == 0 || std::is_same_v<Usage, Concurrency> || needed_ > limit_.capacity) return;
  const double wait_ms = std::max(1.0, counter->wait_ms(limit_, needed_));
  fits_ = whole(wait_ms) <= check_.policy.delay_ms;
  if (fits_) delay_ms_ = wait_ms;
}

// This leaves any ban aside.
template <class Usage>
double CheckEvaluator::retry_after_ms(const Usage& counter) const {
  if (fits_ || needed_ == 0 || counter.usage(limit_) + needed_ <= limit_.capacity) return 0;
  const bool is_lowered = whole(limit_.quota) < check_.policy.limit;
  const double override_left_ms = state_.override_ends_ms - limit_.now_ms;
  if (needed_ > limit_.capacity) return is_lowered ? override_left_ms : limit_.window_ms;
  const double wait_ms = counter.wait_ms(limit_, needed_) -
                         (std::is_same_v<Usage, Concurrency> ? 0 : static_cast<double>(check_.policy.delay_ms));
  return std::max(1.0, std::min({wait_ms, is_lowered ? override_left_ms : longest_ms, longest_ms}));
}

template <class Usage>
void CheckEvaluator::change(Usage& counter, Action action) {
  const auto detail = static_cast<double>(check_.detail);
  if (action == Action::refund || action == Action::settle) {
    const double difference = (action == Action::settle ? static_cast<double>(check_.real_cost) : 0) - cost_;
    if (difference > 0) counter.overdraw(limit_, difference, 0);
    if (difference < 0) counter.refund(limit_, -difference, detail);
    // A ban that only running reservations had brought about ends when they turn out to cost less.
    if (action == Action::settle && difference < 0 && counter.usage(limit_) + cost_ <= limit_.capacity)
      state_.ban_ends_ms = 0;
  } else if (action == Action::set_limit) {
    state_.override_limit = cost_;
    state_.override_ends_ms = limit_.now_ms + detail;
    state_.ban_ends_ms = 0;
    set_quota(cost_);
  } else if (action == Action::reset) {
    // Concurrency slots are kept, because their requests are still running.
    if constexpr (!std::is_same_v<Usage, Concurrency>) counter = {};
    state_.override_ends_ms = state_.ban_ends_ms = 0;
    set_quota(static_cast<double>(check_.policy.limit));
  }
}

template <class Usage>
void CheckEvaluator::apply_to(Usage& counter, Action action, bool granted) {
  const bool takes = action == Action::add || (action == Action::take && granted && fits_);
  const double delay_ms = action == Action::take && takes ? delay_ms_ : 0;
  double receipt = 0;
  double retry_ms = 0;
  if (takes) {
    const double age_ms = action == Action::add ? static_cast<double>(check_.detail) : 0;
    if (cost_ > 0)
      receipt = delay_ms > 0 ? counter.overdraw(limit_, cost_, delay_ms) : counter.take(limit_, cost_, age_ms);
  } else if (action == Action::take) {
    retry_ms = retry_after_ms(counter);
    if (retry_ms > 0 && state_.ban_ends_ms <= limit_.now_ms)
      state_.ban_ends_ms = limit_.now_ms + static_cast<double>(check_.policy.ban_ms);
  } else {
    change(counter, action);
    receipt = at_least_zero(state_.override_ends_ms - limit_.now_ms);
  }
  if (!takes) retry_ms = std::max(retry_ms, state_.ban_ends_ms - limit_.now_ms);

  const double reset_ms = std::min(counter.reset_ms(limit_), longest_ms);
  state_.expires_at_ms = std::max({limit_.now_ms + reset_ms, state_.override_ends_ms, state_.ban_ends_ms});
  check_.result = {
      whole(limit_.quota), whole(counter.usage(limit_)), whole(reset_ms), whole(retry_ms), whole(receipt), takes,
      whole(delay_ms)};
}

void CheckEvaluator::apply(Action action, bool granted) {
  std::visit([&](auto& counter) { apply_to(counter, action, granted); }, state_.counter);
}

}  // namespace sluice::features::rate_limit
