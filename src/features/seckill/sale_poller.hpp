#pragma once

#include <optional>

#include "features/seckill/delivery_window.hpp"
#include "features/seckill/sale_store.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/periodic_job.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::seckill {

// Polls the sales that the catalog says are due. A poll expires the sale's holds and sends its orders to the webhook.
// Any gateway may poll any sale.
class SalePoller {
 public:
  // The counters and the timer that all workers share.
  struct Shared {
    explicit Shared(Metrics& metrics);

    const std::shared_ptr<Counter> delivered;
    const std::shared_ptr<Counter> failures;
    PeriodicJob job;
  };

  SalePoller(Loop& loop, SaleStore& store, std::shared_ptr<Shared> shared)
      : loop_(loop), store_(store), shared_(std::move(shared)), poller_(poll_due_sales()) {}

  // Polls a sale before it is due, unless too many polls are already running.
  void poll_now(std::string_view sale);
  // Call this before changing a sale, so that another gateway finishes the work if this one dies.
  void mark_in_use(std::string_view sale);

 private:
  struct Poll {
    bool must_repeat = false;
    Task<> task;
  };

  Task<> mark(std::string sale);
  Task<> poll_due_sales();
  std::size_t free_slots();
  Task<> poll_sale(std::string sale, Poll& poll);
  void start_deliveries(DeliveryWindow& window, RedisValue orders, RedisValue settings);

  Loop& loop_;
  SaleStore& store_;
  std::shared_ptr<Shared> shared_;
  std::optional<TlsContext> tls_;
  LogThrottle error_log_;
  LruCache<Instant> marks_{1024 * 1024};
  TaskGroup marking_;
  StringMap<Poll> polls_;
  Task<> poller_;
};

}  // namespace sluice::features::seckill
