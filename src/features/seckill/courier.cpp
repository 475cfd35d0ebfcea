#include "features/seckill/courier.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::seckill {
namespace {

constexpr Duration time_between_rounds{250};
constexpr Duration longest_wait_to_report{30'000};
constexpr std::size_t most_visits = 32;

constexpr Metric delivered_metric{"sluice_seckill_orders_delivered_total", "orders_delivered",
                                  "Orders that a notify_url accepted."};
constexpr Metric failures_metric{"sluice_seckill_delivery_failures_total", "order_delivery_failures",
                                 "Attempts to deliver an order that failed."};

// Orders can appear only while stock is held or on sale. The gateway that confirms one tends its sale at once, so
// these times matter when that gateway has died.
Duration pause_before_next_visit(const Standing& standing, bool has_pending_orders) {
  const bool is_busy = has_pending_orders || standing.held > 0;
  return std::min(standing.lasts(), Duration{is_busy ? 500 : standing.is_open() ? 3000 : 30'000});
}

}  // namespace

Courier::Common::Common(Metrics& metrics)
    : delivered(metrics.series(delivered_metric)), failures(metrics.series(failures_metric)) {}

std::size_t Courier::room() {
  std::erase_if(visits_, [](const auto& entry) { return !entry.second.task.running(); });
  return most_visits - visits_.size();
}

void Courier::tend_now(std::string_view sale) {
  const bool has_room = room() > 0;
  if (const auto visit = visits_.find(sale); visit != visits_.end()) {
    visit->second.is_wanted_again = true;
  } else if (has_room) {
    Visit& started = visits_[std::string{sale}];
    started.task = tend(std::string{sale}, started);
  }
}

Task<> Courier::make_rounds() {
  while (true) {
    co_await common_->job.wait_for_turn(loop_, time_between_rounds);
    for (std::size_t wanted = room(); wanted > 0; wanted = room()) {
      const RedisResult due = co_await books_.change_catalog("take", "", static_cast<std::int64_t>(wanted));
      for (std::size_t i = 0; i < due.value().size(); ++i) tend_now(due.value()[i].text());
      if (due.value().size() < wanted) break;
      co_await sleep_for(loop_, Duration{10});
    }
  }
}

Task<> Courier::tend(std::string sale, Visit& visit) {
  DeliveryWindow window{loop_, sale, *common_->delivered, *common_->failures};
  Instant last_answer = Clock::now();
  for (visit.is_wanted_again = true; std::exchange(visit.is_wanted_again, false) || !window.empty();) {
    if (!window.empty()) co_await window.wait();
    const RedisWords report = window.report();
    RedisWords arguments;
    arguments.add(window.room()).add_all(report);
    const RedisResult result = co_await books_.run(Books::Script::deliver, sale, arguments);
    // What cannot be reported will be sent again.
    if (!result.ok() && (window.empty() || Clock::now() - last_answer > longest_wait_to_report)) co_return;
    if (!result.ok()) continue;
    last_answer = Clock::now();
    window.forget_reported();
    if (!report[0].empty() && complaints_.allows()) {
      log(Level::error, "an order of sale \"{}\" did not reach its notify_url, and will be sent again: {}", sale,
          report[0]);
    }
    const RedisValue reply = result.value();
    start_deliveries(window, reply[2], reply[3]);
    const Duration pause = pause_before_next_visit(Standing::of(reply[0]), reply[1].integer() > 0);
    visit.is_wanted_again |= pause == Duration{0};
    if (!visit.is_wanted_again && window.empty()) co_await books_.change_catalog("put off", sale, pause.count());
  }
}

void Courier::start_deliveries(DeliveryWindow& window, RedisValue orders, RedisValue settings) {
  const std::optional<HttpUrl> url = HttpUrl::parse(settings[0].text());
  if (!url || orders.size() == 0) return;
  if (url->secure && !tls_) tls_ = TlsContext::for_client({});
  const auto webhook = std::make_shared<Webhook>(loop_, *url, settings[1].text(), tls_);
  for (std::size_t i = 0; i < orders.size(); ++i)
    window.start(webhook, Order::of(orders[i][0]), orders[i][1].integer());
}

}  // namespace sluice::features::seckill
