#include "features/rate_limit/leases.hpp"

#include <fmt/core.h>

#include "features/rate_limit/fleet.hpp"

namespace sluice::features::rate_limit {

std::string Leases::new_name() {
  static std::atomic<std::uint64_t> leases_so_far{0};
  return fmt::format("{}-{}", Fleet::own_name(), ++leases_so_far);
}

void Leases::hold(const Claim& claim) {
  // A third of the lease, so that one renewal may be lost.
  held_[&claim] = by_renewal_.emplace(Clock::now() + Duration{claim.policy.window / 3}, &claim);
  timer_.set(by_renewal_.begin()->first);
}

void Leases::release(const Claim& claim) {
  const auto place = held_.find(&claim);
  if (place == held_.end()) return;
  by_renewal_.erase(place->second);
  held_.erase(place);
  store_.apply_unseen(Action::refund, claim);
}

void Leases::renew_due() {
  const Instant now = Clock::now();
  while (!by_renewal_.empty() && by_renewal_.begin()->first <= now) {
    const Claim& claim = *by_renewal_.extract(by_renewal_.begin()).mapped();
    store_.apply_unseen(Action::add, claim);
    hold(claim);
  }
  if (!by_renewal_.empty()) timer_.set(by_renewal_.begin()->first);
}

}  // namespace sluice::features::rate_limit
