#include "features/lua/departures.hpp"

namespace sluice::features::lua {
namespace {

constexpr Duration grace_period{3000};

}  // namespace

Departures::Grace::Grace(Departures& departures, Exchange& exchange)
    : departures_(departures),
      entry_(departures.running_.insert(departures.running_.end(), {Clock::now() + grace_period, &exchange})) {
  if (!std::exchange(departures.is_set_, true)) departures.timer_.set(entry_->deadline);
}

Departures::Grace::~Grace() { (entry_->exchange ? departures_.running_ : departures_.expired_).erase(entry_); }

void Departures::expire() {
  while (!running_.empty() && running_.front().deadline <= Clock::now()) {
    expired_.splice(expired_.end(), running_, running_.begin());
    std::exchange(expired_.back().exchange, nullptr)->cancel_if_client_leaves();
  }
  is_set_ = !running_.empty();
  if (is_set_) timer_.set(running_.front().deadline);
}

}  // namespace sluice::features::lua
