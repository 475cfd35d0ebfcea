#include "features/cache/store.hpp"

#include <algorithm>
#include <utility>

namespace sluice::features::cache {
namespace {

constexpr Duration lock_poll_interval{20};
constexpr std::size_t least_bytes_in_flight = 8 * 1024 * 1024;
constexpr std::size_t most_repeated_purges = 1000;

}  // namespace

Store::Store(Loop& loop, std::size_t local_bytes)
    : loop_(loop), memory_(local_bytes + std::max(local_bytes / 2, least_bytes_in_flight)), poll_timer_(loop, [this] {
        for (Completion<bool>& waiter : std::exchange(waiters_, {})) waiter.complete(true);
      }) {}

void Store::purge_again_later(const std::string& name) {
  if (repeated_purges_.size() < most_repeated_purges) repeated_purges_.spawn(purge_repeatedly(name));
}

Task<> Store::purge_repeatedly(std::string name) {
  for (std::chrono::seconds pause{1}; pause <= std::chrono::seconds{32}; pause *= 2) {
    co_await sleep_for(loop_, pause);
    purge_in_background(name);
  }
}

void Store::wait_for_fill(Pending<bool>& woken) {
  if (waiters_.empty()) poll_timer_.set(lock_poll_interval);
  waiters_.emplace_back(woken);
}

std::shared_ptr<const Entry> Store::charge_to_budget(std::shared_ptr<const Entry> entry) const {
  struct Charged {
    explicit Charged(const MemoryBudget& budget) : reservation(budget) {}

    MemoryBudget::Reservation reservation;
    std::shared_ptr<const Entry> entry;
  };
  if (!entry) return nullptr;
  const auto charged = std::make_shared<Charged>(memory_);
  charged->reservation.resize(entry->bytes());
  charged->entry = std::move(entry);
  return {charged, charged->entry.get()};
}

}  // namespace sluice::features::cache
