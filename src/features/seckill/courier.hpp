#pragma once

#include <optional>

#include "features/seckill/books.hpp"
#include "features/seckill/delivery_window.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/metrics.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/periodic_job.hpp"
#include "sluice/upstream/fetch.hpp"

namespace sluice::features::seckill {

// Tends the sales whose turn it is: expires their holds, and delivers their orders. Any gateway may tend any sale.
class Courier {
 public:
  // What the workers share.
  struct Common {
    explicit Common(Metrics& metrics);

    const std::shared_ptr<Counter> delivered;
    const std::shared_ptr<Counter> failures;
    PeriodicJob job;
  };

  Courier(Loop& loop, Books& books, std::shared_ptr<Common> common)
      : loop_(loop), books_(books), common_(std::move(common)), rounds_(make_rounds()) {}

  // Without waiting for its turn, if there is room.
  void tend_now(std::string_view sale);

 private:
  struct Visit {
    bool is_wanted_again = false;
    Task<> task;
  };

  Task<> make_rounds();
  std::size_t room();
  Task<> tend(std::string sale, Visit& visit);
  void start_deliveries(DeliveryWindow& window, RedisValue orders, RedisValue settings);

  Loop& loop_;
  Books& books_;
  std::shared_ptr<Common> common_;
  std::optional<TlsContext> tls_;
  LogThrottle complaints_;
  StringMap<Visit> visits_;
  Task<> rounds_;
};

}  // namespace sluice::features::seckill
