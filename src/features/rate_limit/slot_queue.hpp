#pragma once

#include <list>
#include <mutex>
#include <string>
#include <string_view>

#include "sluice/base/task.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {

struct ZoneStorage;

// The requests of this process that wait for a concurrency slot of one zone, in the order of their arrival.
class SlotQueue {
 public:
  class Place {
   public:
    Place(SlotQueue& queue, std::string_view key);
    Place(const Place&) = delete;
    ~Place();

    bool is_first() const;

   private:
    SlotQueue& queue_;
    std::string key_;
    std::list<const Place*>::iterator position_;
  };

 private:
  std::mutex mutex_;
  StringMap<std::list<const Place*>> by_key_;
};

// Waits up to the zone's delay for a slot, which the request then holds until it ends.
Task<> wait_for_slot(const ZoneStorage& storage, Exchange& exchange);
bool holds_awaited_slot(const ZoneStorage& storage, const Exchange& exchange);

}  // namespace sluice::features::rate_limit
