#pragma once

#include <list>

#include "features/seckill/webhook.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::features::seckill {

// The deliveries of one sale that are under way. Each that ends, or is slow, makes room for another.
class DeliveryWindow {
 public:
  DeliveryWindow(Loop& loop, std::string sale, Counter& delivered, Counter& failures)
      : loop_(loop), sale_(std::move(sale)), delivered_(delivered), failures_(failures) {}

  bool empty() const { return deliveries_.empty(); }
  std::int64_t room() const;
  void start(std::shared_ptr<Webhook> webhook, Order order, std::int64_t tries);
  // Ends when a delivery has, or after a moment.
  Task<> wait();
  // What deliver.lua is told: the last failure, and a pause for each delivery that has ended or needs a new lease.
  RedisWords report() const;
  // For when Redis has taken that report.
  void forget_reported();

 private:
  struct Delivery {
    Order order;
    Instant started = Clock::now();
    std::optional<Duration> pause;  // once it has ended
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
  // Not from a delivery's own task, which the waiter may destroy.
  Timer wake_{loop_, [this] { waiter_.complete(true); }};
  std::list<Delivery> deliveries_;
};

}  // namespace sluice::features::seckill
