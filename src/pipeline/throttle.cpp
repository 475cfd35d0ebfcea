#include "pipeline/throttle.hpp"

#include <algorithm>

#include "sluice/net/loop.hpp"

namespace sluice {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double writes_per_second = 10;

}  // namespace

Task<std::uint64_t> Throttle::take_credit(std::uint64_t wanted) {
  const double least = std::min(static_cast<double>(wanted), std::max(1.0, rate_ / writes_per_second));
  const auto available = [this] { return credit_ + rate_ * Seconds{Clock::now() - started_}.count(); };
  if (const double lacking = least - available(); lacking > 0 && wanted > 0)
    co_await sleep_for(exchange_.worker->loop(), std::chrono::ceil<Duration>(Seconds{lacking / rate_}));
  const auto taken = static_cast<std::uint64_t>(std::clamp(available(), least, static_cast<double>(wanted)));
  credit_ -= static_cast<double>(taken);
  co_return taken;
}

Task<bool> Throttle::write(Piece piece) {
  unsent_ = piece.data;
  bool is_delivered = true;
  do {
    const std::uint64_t size = co_await take_credit(unsent_.size());
    const Piece part{.data = unsent_.substr(0, size), .last = piece.last && size == unsent_.size()};
    unsent_.remove_prefix(size);
    is_delivered = co_await exchange_.stream().write(part);
  } while (is_delivered && !unsent_.empty());
  co_return is_delivered;
}

Task<bool> Throttle::write_file(FileRange range, bool last) {
  bool is_delivered = true;
  do {
    FileRange part = range;
    part.size = co_await take_credit(range.size);
    range.remove_prefix(part.size);
    const Task<bool> sending = exchange_.stream().write_file(std::move(part), last && range.size == 0);
    is_delivered = co_await sending;
  } while (is_delivered && range.size > 0);
  co_return is_delivered;
}

void Throttle::copy_pending_output() {
  exchange_.stream().copy_pending_output();
  unsent_ = copy_ = std::string{unsent_};
}

}  // namespace sluice
