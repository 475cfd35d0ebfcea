#include "features/rate_limit/meter.hpp"

namespace sluice::features::rate_limit {
namespace {

using std::ceil, std::floor, std::max, std::min;

constexpr double concurrency_retry = 1000;

double at_least_zero(double value) { return max(0.0, value); }
std::int64_t whole(double value) { return static_cast<std::int64_t>(value); }

}  // namespace

Meter::Meter(MeterState& state, Claim& claim, std::int64_t now)
    : s_(state),
      claim_(claim),
      now_(static_cast<double>(now)),
      window_(static_cast<double>(claim.policy.window)),
      cost_(static_cast<double>(claim.cost)) {
  if (is(Algorithm::sliding_log) && !s_.log) s_.log = std::make_unique<std::deque<MeterState::LogEntry>>();
  set_quota(s_.override_ends > now_ ? s_.override_limit : static_cast<double>(claim.policy.limit));
  advance();
}

void Meter::set_quota(double quota) {
  quota_ = quota;
  capacity_ = static_cast<double>(claim_.policy.capacity(whole(quota)));
}

void Meter::advance() {
  if (is_fixed()) {
    if (reset() <= 0) s_.used = 0;
  } else if (is(Algorithm::sliding_log)) {
    for (auto& log = *s_.log; !log.empty() && log.front().time + window_ <= now_; log.pop_front()) {
      s_.used -= log.front().amount;
      ++s_.a;
    }
  } else if (is(Algorithm::sliding_window)) {
    if (now_ >= s_.at + window_) {
      s_.a = now_ < s_.at + 2 * window_ ? s_.used : 0;
      s_.used = 0;
      s_.at += window_;
    }
    if (s_.used == 0 && s_.a == 0) s_.at = now_ - std::fmod(now_, window_);
  } else if (is(Algorithm::token_bucket)) {
    if (now_ >= s_.ends) s_.used = 0;  // it has refilled, perhaps at a rate that no longer applies
    if (s_.a != window_ && s_.a > 0) s_.used = ceil(s_.used * window_ / s_.a);
    s_.used = at_least_zero(s_.used - at_least_zero(now_ - s_.at) * refill());
    s_.a = window_;
    s_.at = max(s_.at, now_);
  }
}

double Meter::usage() const {
  if (is(Algorithm::sliding_window)) return s_.used + ceil(s_.a * (window_ - at_least_zero(now_ - s_.at)) / window_);
  return is(Algorithm::token_bucket) ? ceil(s_.used / window_) : s_.used;
}

double Meter::reset() const {
  if (s_.used == 0) return is(Algorithm::sliding_window) && s_.a > 0 ? s_.at + window_ - now_ : 0;
  switch (claim_.policy.algorithm) {
    case Algorithm::clock_window: return s_.at - std::fmod(s_.at, window_) + window_ - now_;
    case Algorithm::sliding_window: return s_.at + 2 * window_ - now_;
    case Algorithm::token_bucket: return ceil(s_.used / refill());
    case Algorithm::concurrency: return window_;
    default: return s_.at + window_ - now_;
  }
}

double Meter::wait() const {
  if (is_fixed()) return reset();
  if (is(Algorithm::concurrency)) return concurrency_retry;
  if (is(Algorithm::token_bucket)) return ceil((s_.used - (capacity_ - cost_) * window_) / refill());
  double excess = s_.used + cost_ - capacity_;
  if (is(Algorithm::sliding_window)) {
    if (excess <= 0) return s_.at + window_ - floor(-excess * window_ / s_.a) - now_;
    return s_.at + 2 * window_ - floor((capacity_ - cost_) * window_ / s_.used) - now_;
  }
  for (const MeterState::LogEntry& entry : *s_.log) {
    excess -= entry.amount;
    if (excess <= 0) return entry.time + window_ - now_;
  }
  return reset();
}

bool Meter::fits() const { return cost_ == 0 || usage() + cost_ <= capacity_; }

double Meter::retry_after() const {
  if (fits()) return 0;
  const bool lowered = whole(quota_) < claim_.policy.limit;
  if (cost_ > capacity_) return lowered ? s_.override_ends - now_ : window_;
  return max(1.0, lowered ? min(wait(), s_.override_ends - now_) : wait());
}

double Meter::take() {
  if (is(Algorithm::token_bucket)) {
    const double full_at = now_ + floor(s_.used / refill());
    s_.used = max(s_.used, min(s_.used + cost_ * window_, capacity_ * window_));
    return full_at;
  }
  if (is_fixed() && s_.used == 0) s_.at = now_ - static_cast<double>(claim_.detail);
  s_.used += cost_;
  if (!is(Algorithm::sliding_log)) return s_.at;
  s_.at = max(s_.at, now_ - static_cast<double>(claim_.detail));
  s_.log->push_back({s_.at, cost_});
  return s_.a + static_cast<double>(s_.log->size() - 1);
}

void Meter::refund() {
  const auto receipt = static_cast<double>(claim_.detail);
  if (is(Algorithm::token_bucket)) {
    s_.used = at_least_zero(s_.used - at_least_zero(cost_ * window_ - at_least_zero(now_ - receipt) * refill()));
  } else if (is(Algorithm::sliding_log)) {
    const auto index = static_cast<std::size_t>(whole(receipt - s_.a));
    if (index >= s_.log->size()) return;
    double& held = (*s_.log)[index].amount;
    s_.used -= min(cost_, held);
    held -= min(cost_, held);
    if (s_.log->back().amount == 0) s_.log->pop_back();
  } else if (receipt == s_.at) {
    s_.used = at_least_zero(s_.used - cost_);
  } else if (is(Algorithm::sliding_window) && receipt == s_.at - window_) {
    s_.a = at_least_zero(s_.a - cost_);
  }
}

void Meter::apply(Action action, bool granted) {
  const bool takes = action == Action::add || (action == Action::take && granted && fits());
  double receipt = takes && cost_ > 0 ? take() : 0;
  if (action == Action::refund) {
    refund();
  } else if (action == Action::set_limit) {
    s_.override_limit = cost_;
    s_.override_ends = now_ + static_cast<double>(claim_.detail);
    set_quota(cost_);
  } else if (action == Action::reset) {
    s_ = {.used = is(Algorithm::concurrency) ? s_.used : 0};
    set_quota(static_cast<double>(claim_.policy.limit));
  }
  if (action != Action::take && action != Action::add) receipt = at_least_zero(s_.override_ends - now_);
  const double retry = action == Action::take && !takes ? retry_after() : 0;
  s_.ends = max(now_ + reset(), s_.override_ends);
  claim_.reading = {whole(quota_), whole(usage()), whole(reset()), whole(retry), whole(receipt), takes};
}

}  // namespace sluice::features::rate_limit
