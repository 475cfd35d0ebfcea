#include "features/seckill/delivery_window.hpp"

#include <algorithm>

namespace sluice::features::seckill {
namespace {

constexpr std::int64_t most_young = 32;
constexpr std::int64_t most_at_once = 256;
constexpr Duration slow_after{500};
constexpr Duration first_pause{500};
constexpr Duration longest_pause{60'000};
// These two are deliver.lua's DUE and LEASE.
constexpr Duration longest_retry_after{600'000};
constexpr Duration lease{8000};

}  // namespace

std::int64_t DeliveryWindow::room() const {
  const Instant now = Clock::now();
  std::int64_t running = 0;
  std::int64_t young = 0;
  for (const Delivery& delivery : deliveries_) {
    running += delivery.pause ? 0 : 1;
    young += !delivery.pause && now - delivery.started < slow_after ? 1 : 0;
  }
  return std::max<std::int64_t>(0, std::min(most_young - young, most_at_once - running));
}

void DeliveryWindow::start(std::shared_ptr<Webhook> webhook, Order order, std::int64_t tries) {
  // Its lease may have lapsed while Redis was away.
  if (std::ranges::any_of(deliveries_, [&](const Delivery& other) { return other.order.place == order.place; })) return;
  Delivery& delivery = deliveries_.emplace_back();
  delivery.order = std::move(order);
  delivery.task = deliver(std::move(webhook), delivery, tries);
}

Task<> DeliveryWindow::deliver(std::shared_ptr<Webhook> webhook, Delivery& delivery, std::int64_t tries) {
  const Fetched reply = co_await webhook->post(sale_, delivery.order);
  const bool succeeded = reply.status / 100 == 2;
  const Duration backoff = std::min(first_pause * (1 << (std::clamp<std::int64_t>(tries, 1, 16) - 1)), longest_pause);
  delivery.pause = succeeded ? Duration{0} : std::clamp(reply.retry_after, backoff, longest_retry_after);
  if (!succeeded) delivery.failure = reply.outcome();
  (succeeded ? delivered_ : failures_).add();
  wake_.set(Duration{0});
}

Task<> DeliveryWindow::wait() {
  const bool has_news = std::ranges::any_of(
      deliveries_, [](const Delivery& delivery) { return delivery.pause && !delivery.is_reported; });
  Pending<bool> woken;
  waiter_ = Completion<bool>{woken};
  wake_.set(has_news ? Duration{0} : slow_after);
  co_await woken;
}

RedisWords DeliveryWindow::report() const {
  const Instant now = Clock::now();
  std::string_view last_failure;
  RedisWords outcomes;
  for (const Delivery& delivery : deliveries_) {
    delivery.is_reported = delivery.pause.has_value();
    if (!delivery.failure.empty()) last_failure = delivery.failure;
    if (delivery.pause || now - delivery.started > lease / 2) {
      outcomes.add(delivery.order.place).add(delivery.pause.value_or(lease).count());
    }
  }
  return RedisWords{last_failure}.add_all(outcomes);
}

void DeliveryWindow::forget_reported() {
  deliveries_.remove_if([](const Delivery& delivery) { return delivery.is_reported; });
}

}  // namespace sluice::features::seckill
