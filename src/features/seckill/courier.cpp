#include "features/seckill/courier.hpp"

#include <nlohmann/json.hpp>

#include "sluice/crypto.hpp"
#include "sluice/json.hpp"
#include "sluice/unix_time.hpp"

namespace sluice::features::seckill {
namespace {

constexpr Duration time_between_rounds{250};
constexpr Duration first_pause{500};
constexpr Duration longest_pause{60'000};
constexpr std::size_t most_visits = 32;
constexpr std::int64_t orders_at_once = 16;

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

std::optional<std::string> signing_key(std::string_view secret) {
  constexpr std::string_view mark = "whsec_";
  return secret.starts_with(mark) ? from_base64(secret.substr(mark.size())) : std::string{secret};
}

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
    co_await common_->turns.wait(loop_, time_between_rounds);
    for (std::size_t wanted = room(); wanted > 0; wanted = room()) {
      const RedisResult due = co_await books_.change_catalog("take", "", static_cast<std::int64_t>(wanted));
      for (std::size_t i = 0; i < due.value().size(); ++i) tend_now(due.value()[i].text());
      if (due.value().size() < wanted) break;
      co_await sleep_for(loop_, Duration{10});
    }
  }
}

Task<> Courier::tend(std::string sale, Visit& visit) {
  RedisWords report{""};
  for (visit.is_wanted_again = true; std::exchange(visit.is_wanted_again, false);) {
    RedisWords arguments;
    arguments.add(orders_at_once).add_all(report);
    const RedisResult result = co_await books_.run(Books::Script::deliver, sale, arguments);
    if (!result.ok()) co_return;
    const RedisValue reply = result.value();
    const Duration pause = pause_before_next_visit(Standing::of(reply[0]), reply[1].integer() > 0);
    report = co_await deliver_all(sale, reply[2], reply[3]);
    visit.is_wanted_again |= report.size() > 1 || pause == Duration{0};
    if (!visit.is_wanted_again) co_await books_.change_catalog("put off", sale, pause.count());
  }
}

Task<RedisWords> Courier::deliver_all(const std::string& sale, RedisValue orders, RedisValue settings) {
  RedisWords report;
  std::string last_failure;
  RedisWords outcomes;
  const std::optional<HttpUrl> url = HttpUrl::parse(settings[0].text());
  if (url && orders.size() > 0) {
    if (url->secure && !tls_) tls_ = TlsContext::for_client({});
    const std::string key = signing_key(settings[1].text()).value_or("");
    Dialer dialer{loop_, url->server};
    std::vector<Task<std::string>> deliveries;
    for (std::size_t i = 0; i < orders.size(); ++i)
      deliveries.push_back(deliver(sale, Order::of(orders[i][0]), *url, dialer, key));
    for (std::size_t i = 0; i < orders.size(); ++i) {
      const std::string failure = co_await deliveries[i];
      const std::int64_t tries = std::clamp<std::int64_t>(orders[i][1].integer(), 1, 16);
      const Duration pause = failure.empty() ? Duration{0} : std::min(first_pause * (1 << (tries - 1)), longest_pause);
      outcomes.add(orders[i][0][0].text()).add(pause.count());
      (failure.empty() ? common_->delivered : common_->failures)->add();
      if (!failure.empty()) last_failure = failure;
    }
  }
  if (!last_failure.empty() && complaints_.allows()) {
    log(Level::error, "an order of sale \"{}\" did not reach its notify_url, and will be sent again: {}", sale,
        last_failure);
  }
  co_return report.add(last_failure).add_all(outcomes);
}

// Signed as the Standard Webhooks specification says, so that a backend can check it with a library.
Task<std::string> Courier::deliver(const std::string& sale, Order order, const HttpUrl& url, Dialer& dialer,
                                   const std::string& key) {
  const std::string body = json_text(order.describe(sale));
  const std::string time = std::to_string(unix_time());
  const std::string signature = "v1," + to_base64(hmac_sha256(key, order.token + '.' + time + '.' + body));
  Fetch request{.host = url.authority,
                .target = url.target,
                .tls = url.secure ? &*tls_ : nullptr,
                .tls_name = url.server.host,
                .body = body};
  request.fields = {{"Content-Type", "application/json"},
                    {"Webhook-Id", order.token},
                    {"Webhook-Timestamp", time},
                    {"Webhook-Signature", signature},
                    {"Idempotency-Key", order.token}};
  const Fetched reply = co_await fetch(dialer, request);
  if (reply.status >= 200 && reply.status < 300) co_return "";
  co_return reply.outcome();
}

}  // namespace sluice::features::seckill
