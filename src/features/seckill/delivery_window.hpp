#pragma once

#include <list>

#include "features/seckill/order.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/upstream/webhook.hpp"

namespace sluice::features::seckill {

// The webhook deliveries in flight for one sale. A delivery that ends or is slow frees a slot for the next.
class DeliveryWindow {
 public:
  DeliveryWindow(Loop& loop, std::string sale, Counter& delivered, Counter& failures)
      : loop_(loop), sale_(std::move(sale)), delivered_(delivered), failures_(failures) {}

  bool empty() const { return deliveries_.empty(); }
  std::int64_t free_slots() const;
  void start(std::shared_ptr<Webhook> webhook, std::string_view url, Order order, std::int64_t tries);
  // Waits until a delivery ends, or for half a second at most.
  Task<> wait();
  // Returns the arguments for deliver.lua: the last failure and its URL, and a delay for each delivery that has ended
  // or needs a new lease.
  RedisWords report() const;
  // Removes the ended deliveries of the last report. Call this once Redis has accepted that report.
  void forget_reported();

 private:
  struct Delivery {
    Order order;
    std::string url;
    Instant started = Clock::now();
    std::optional<Duration> retry_delay;  // The delay is set when the delivery ends, and is zero on success.
    std::string failure;
    mutable bool is_reported = false;
    Task<> task;
  };

  Task<> deliver(std::shared_ptr<Webhook> webhook, Delivery& delivery, std::int64_t tries);

  Loop& loop_;
  std::string sale_;
  Counter& delivered_;
  Counter& failures_;
  Completion<bool> waiter_;
  // The waiter is resumed from a timer, because it may destroy the task of the delivery that woke it.
  Timer wake_{loop_, [this] { waiter_.complete(true); }};
  std::list<Delivery> deliveries_;
};

}  // namespace sluice::features::seckill
