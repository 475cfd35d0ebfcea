#include "features/rate_limit/slot_leases.hpp"

#include <fmt/core.h>

#include "features/rate_limit/gateway_counter.hpp"

namespace sluice::features::rate_limit {

std::string SlotLeases::new_name() {
  static std::atomic<std::uint64_t> leases_so_far{0};
  return fmt::format("{}-{}", GatewayCounter::own_name(), ++leases_so_far);
}

void SlotLeases::hold(const Check& check) {
  // A lease is renewed after a third of its time, so it survives one lost renewal.
  held_[&check] = by_renewal_.emplace(Clock::now() + Duration{check.policy.window_ms / 3}, &check);
  timer_.set(by_renewal_.begin()->first);
}

void SlotLeases::release(const Check& check) {
  const auto place = held_.find(&check);
  if (place == held_.end()) return;
  by_renewal_.erase(place->second);
  held_.erase(place);
  store_.apply_in_background(Action::refund, check);
}

void SlotLeases::renew_due() {
  const Instant now = Clock::now();
  while (!by_renewal_.empty() && by_renewal_.begin()->first <= now) {
    const Check& check = *by_renewal_.extract(by_renewal_.begin()).mapped();
    store_.apply_in_background(Action::add, check);
    hold(check);
  }
  if (!by_renewal_.empty()) timer_.set(by_renewal_.begin()->first);
}

}  // namespace sluice::features::rate_limit
