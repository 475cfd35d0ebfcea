#include "features/seckill/sale_poller.hpp"

#include <algorithm>

namespace sluice::features::seckill {
namespace {

constexpr Duration catalog_interval{250};
constexpr Duration longest_wait_to_report{30'000};
constexpr std::size_t max_polls = 32;
// A mark outlasts its use by more than a poll takes, so the last poll under it sees every change.
constexpr Duration mark_length{15'000};
constexpr Duration mark_used_for{5000};

constexpr Metric delivered_metric{"sluice_seckill_orders_delivered_total", "orders_delivered",
                                  "Orders that a notify_url accepted."};
constexpr Metric failures_metric{"sluice_seckill_delivery_failures_total", "order_delivery_failures",
                                 "Attempts to deliver an order that failed."};

// A sale that gateways are changing is marked in the catalog, which then has it polled every second. Any other sale has
// nothing to do until a hold expires. The daily poll is only for a mark that was lost in a failover.
Duration next_poll_delay(const SaleState& state, bool has_pending_orders) {
  const Duration longest = has_pending_orders ? Duration{500} : std::chrono::days{1};
  return state.next_expiry > 0 ? std::clamp(Duration{state.next_expiry - state.now}, Duration{0}, longest) : longest;
}

}  // namespace

SalePoller::Shared::Shared(Metrics& metrics)
    : delivered(metrics.series(delivered_metric)), failures(metrics.series(failures_metric)) {}

std::size_t SalePoller::free_slots() {
  std::erase_if(polls_, [](const auto& entry) { return !entry.second.task.running(); });
  return max_polls - polls_.size();
}

void SalePoller::poll_now(std::string_view sale) {
  const bool has_slot = free_slots() > 0;
  if (const auto poll = polls_.find(sale); poll != polls_.end()) {
    poll->second.must_repeat = true;
  } else if (has_slot) {
    Poll& started = polls_[std::string{sale}];
    started.task = poll_sale(std::string{sale}, started);
  }
}

void SalePoller::mark_in_use(std::string_view sale) {
  const Instant* renew_at = marks_.find(sale);
  if (!renew_at || Clock::now() >= *renew_at) marking_.spawn(mark(std::string{sale}));
}

Task<> SalePoller::mark(std::string sale) {
  marks_.store(sale, Clock::now() + mark_used_for, 0);
  const RedisResult result =
      co_await store_.change_catalog(SaleStore::CatalogAction::mark_in_use, sale, mark_length.count());
  if (!result.ok() || result.value().integer() == 0) marks_.erase(sale);
}

Task<> SalePoller::poll_due_sales() {
  while (true) {
    co_await shared_->job.wait_for_turn(loop_, catalog_interval);
    for (std::size_t wanted = free_slots(); wanted > 0; wanted = free_slots()) {
      const RedisResult due =
          co_await store_.change_catalog(SaleStore::CatalogAction::take_due, "", static_cast<std::int64_t>(wanted));
      for (std::size_t i = 0; i < due.value().size(); ++i) poll_now(due.value()[i].text());
      if (due.value().size() < wanted) break;
      co_await sleep_for(loop_, Duration{10});
    }
  }
}

Task<> SalePoller::poll_sale(std::string sale, Poll& poll) {
  DeliveryWindow window{loop_, sale, *shared_->delivered, *shared_->failures};
  Instant last_reply = Clock::now();
  for (poll.must_repeat = true; std::exchange(poll.must_repeat, false) || !window.empty();) {
    if (!window.empty()) co_await window.wait();
    const RedisWords report = window.report();
    RedisWords arguments;
    arguments.add(window.free_slots()).add_all(report);
    const RedisResult result = co_await store_.run(SaleStore::Script::deliver, sale, arguments);
    // Giving up is safe, because an order whose result never reaches Redis is delivered again.
    if (!result.ok() && (window.empty() || Clock::now() - last_reply > longest_wait_to_report)) co_return;
    if (!result.ok()) continue;
    last_reply = Clock::now();
    window.forget_reported();
    if (!report[0].empty() && error_log_.allows()) {
      log(Level::error, "an order of sale \"{}\" did not reach its notify_url, and will be sent again: {}", sale,
          report[0]);
    }
    const RedisValue reply = result.value();
    start_deliveries(window, reply[2], reply[3]);
    const Duration delay = next_poll_delay(SaleState::parse(reply[0]), reply[1].integer() > 0);
    poll.must_repeat |= delay == Duration{0};
    if (!poll.must_repeat && window.empty())
      co_await store_.change_catalog(SaleStore::CatalogAction::postpone, sale, delay.count());
  }
}

void SalePoller::start_deliveries(DeliveryWindow& window, RedisValue orders, RedisValue settings) {
  const std::optional<HttpUrl> url = HttpUrl::parse(settings[0].text());
  if (!url || orders.size() == 0) return;
  if (url->secure && !tls_) tls_ = TlsContext::for_client({});
  const auto webhook = std::make_shared<Webhook>(loop_, *url, settings[1].text(), tls_);
  for (std::size_t i = 0; i < orders.size(); ++i)
    window.start(webhook, settings[0].text(), Order::parse(orders[i][0]), orders[i][1].integer());
}

}  // namespace sluice::features::seckill
