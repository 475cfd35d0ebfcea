#include "features/seckill/delivery_window.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace sluice::features::seckill {
namespace {

constexpr std::int64_t max_recent = 32;
constexpr std::int64_t max_in_flight = 256;
constexpr Duration slow_after{500};
constexpr Duration first_retry_delay{500};
constexpr Duration max_retry_delay{60'000};
// The next two constants must match DUE and LEASE in deliver.lua.
constexpr Duration longest_retry_after{600'000};
constexpr Duration lease{8000};

nlohmann::json message_about(const Order& order, std::string_view sale) {
  nlohmann::json message = order.describe(sale);
  message["id"] = order.message_id();
  message["type"] = order.refunded ? "order.refunded" : "order.confirmed";
  if (order.refunded) message["refunded_at"] = std::exchange(message["confirmed_at"], nullptr);
  return message;
}

}  // namespace

std::int64_t DeliveryWindow::free_slots() const {
  const Instant now = Clock::now();
  std::int64_t running = 0;
  std::int64_t recent = 0;
  for (const Delivery& delivery : deliveries_) {
    running += delivery.retry_delay ? 0 : 1;
    recent += !delivery.retry_delay && now - delivery.started < slow_after ? 1 : 0;
  }
  return std::max<std::int64_t>(0, std::min(max_recent - recent, max_in_flight - running));
}

void DeliveryWindow::start(std::shared_ptr<Webhook> webhook, std::string_view url, Order order, std::int64_t tries) {
  // Redis can hand out an order that is still in flight here, if the order's lease expired during an outage.
  if (std::ranges::any_of(deliveries_, [&](const Delivery& other) { return other.order.stream_id == order.stream_id; }))
    return;
  Delivery& delivery = deliveries_.emplace_back();
  delivery.order = std::move(order);
  delivery.url = url;
  delivery.task = deliver(std::move(webhook), delivery, tries);
}

Task<> DeliveryWindow::deliver(std::shared_ptr<Webhook> webhook, Delivery& delivery, std::int64_t tries) {
  const nlohmann::json message = message_about(delivery.order, sale_);
  const Fetched reply = co_await webhook->post(message);
  const bool succeeded = reply.status / 100 == 2;
  const Duration backoff =
      std::min(first_retry_delay * (1 << (std::clamp<std::int64_t>(tries, 1, 16) - 1)), max_retry_delay);
  delivery.retry_delay = succeeded ? Duration{0} : std::clamp(reply.retry_after, backoff, longest_retry_after);
  if (!succeeded) delivery.failure = reply.outcome();
  (succeeded ? delivered_ : failures_).add();
  wake_.set(Duration{0});
}

Task<> DeliveryWindow::wait() {
  const bool has_unreported = std::ranges::any_of(
      deliveries_, [](const Delivery& delivery) { return delivery.retry_delay && !delivery.is_reported; });
  Pending<bool> woken;
  waiter_ = Completion<bool>{woken};
  wake_.set(has_unreported ? Duration{0} : slow_after);
  co_await woken;
}

RedisWords DeliveryWindow::report() const {
  const Instant now = Clock::now();
  RedisWords last_failure{"", ""};
  RedisWords outcomes;
  for (const Delivery& delivery : deliveries_) {
    delivery.is_reported = delivery.retry_delay.has_value();
    if (!delivery.failure.empty()) last_failure = {delivery.failure, delivery.url};
    if (delivery.retry_delay || now - delivery.started > lease / 2) {
      outcomes.add(delivery.order.stream_id).add(delivery.retry_delay.value_or(lease).count()).add(delivery.url);
    }
  }
  return last_failure.add_all(outcomes);
}

void DeliveryWindow::forget_reported() {
  deliveries_.remove_if([](const Delivery& delivery) { return delivery.is_reported; });
}

}  // namespace sluice::features::seckill
