#include "features/rate_limit/slot_queue.hpp"

#include <algorithm>
#include <forward_list>
#include <optional>

#include "features/rate_limit/decision.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr Duration time_between_tries{10};

struct AwaitedSlot {
  Charge charge;
  std::optional<Decision> decision;
};
using AwaitedSlots = std::forward_list<AwaitedSlot>;

}  // namespace

SlotQueue::Place::Place(SlotQueue& queue, std::string_view key) : queue_(queue), key_(key) {
  const std::lock_guard lock{queue_.mutex_};
  std::list<const Place*>& line = queue_.by_key_[key_];
  position_ = line.insert(line.end(), this);
}

SlotQueue::Place::~Place() {
  const std::lock_guard lock{queue_.mutex_};
  const auto line = queue_.by_key_.find(key_);
  line->second.erase(position_);
  if (line->second.empty()) queue_.by_key_.erase(line);
}

bool SlotQueue::Place::is_first() const {
  const std::lock_guard lock{queue_.mutex_};
  return queue_.by_key_.find(key_)->second.front() == this;
}

Task<> wait_for_slot(const ZoneStorage& storage, Exchange& exchange) {
  PreparedCharge prepared = prepare_charge(storage, {}, exchange);
  if (prepared.problem != PreparedCharge::Problem::none || storage.zone.shadow) co_return;
  name_keys(prepared.charge, exchange);
  // Only the refusal at the end of the wait may start a ban.
  prepared.charge.check.policy.ban_ms = 0;
  const Instant deadline = Clock::now() + Duration{storage.zone.policy.delay_ms};
  const SlotQueue::Place place{*storage.slot_queue, prepared.charge.check.key};
  AwaitedSlot& slot = exchange.state<AwaitedSlots>().emplace_front();
  while (Clock::now() < deadline) {
    if (place.is_first()) {
      slot.charge = prepared.charge;
      Decision& decision = slot.decision.emplace(Decision::Refusals::unreported);
      if (!decision.try_decide({&slot.charge, 1}, exchange)) co_await decision.ask_redis();
      if (decision.outcome() == Decision::Outcome::passed) co_return;
      const bool is_hopeless = decision.outcome() == Decision::Outcome::unavailable;
      slot.decision.reset();
      if (is_hopeless) co_return;
    }
    co_await wait_for_turn(time_between_tries, exchange);
  }
}

bool holds_awaited_slot(const ZoneStorage& storage, const Exchange& exchange) {
  const AwaitedSlots* slots = exchange.find<AwaitedSlots>();
  return slots && std::ranges::any_of(*slots, [&](const AwaitedSlot& slot) {
           return slot.decision && slot.charge.storage == &storage;
         });
}

}  // namespace sluice::features::rate_limit
