#include "features/seckill/sold_out_cache.hpp"

#include <algorithm>

namespace sluice::features::seckill {
namespace {

// Invalidations usually remove an entry sooner. This limit bounds the harm of a lost invalidation.
constexpr Duration max_entry_lifetime{500};
constexpr std::size_t max_winner_bytes = 16 * 1024 * 1024;
constexpr std::size_t max_loads = 256;
constexpr std::size_t bookkeeping_bytes = 512;
// Only an idle sale gives up its memory. Busy sales that evicted each other would load their lists without end.
constexpr Duration idle_after{10'000};
constexpr Duration pause_without_room{5000};

}  // namespace

SaleState SoldOutCache::Entry::current_state() const {
  SaleState current = sale_state;
  current.now += std::chrono::duration_cast<Duration>(Clock::now() - loaded_at).count();
  return current;
}

const SoldOutCache::Entry* SoldOutCache::find(std::string_view sale) {
  return std::any_cast<Entry>(store_.cache().find(sale));
}

void SoldOutCache::observe(const std::string& sale, const SaleState& state) {
  if (state.is_open() || !state.exists() || find(sale)) return;
  if (const Instant* next_try = next_tries_.find(sale); next_try && Clock::now() < *next_try) return;
  std::erase_if(loads_, [](const auto& entry) { return !entry.second.running(); });
  if (loads_.size() < max_loads && !loads_.contains(sale)) loads_.emplace(sale, load(sale));
}

bool SoldOutCache::keep(const std::string& sale, const std::shared_ptr<WinnerSet>& winners, std::size_t list_bytes) {
  if (const auto old = kept_.extract(sale)) reserved_bytes_ -= old.mapped().reserved_bytes;
  if (list_bytes > max_winner_bytes) return false;
  const Instant now = Clock::now();
  const std::size_t bytes = list_bytes + bookkeeping_bytes;
  for (auto other = kept_.begin(); other != kept_.end() && reserved_bytes_ + bytes > max_bytes;) {
    const bool is_idle = now - other->second.used_at > idle_after;
    if (is_idle) reserved_bytes_ -= other->second.reserved_bytes;
    other = is_idle ? kept_.erase(other) : std::next(other);
  }
  if (reserved_bytes_ + bytes > max_bytes) return false;
  kept_.emplace(sale, KeptWinners{winners, bytes, now});
  reserved_bytes_ += bytes;
  winners->sorted.reserve(list_bytes / sizeof(std::uint32_t));
  return true;
}

Task<> SoldOutCache::load(std::string sale) {
  const auto known = kept_.find(sale);
  std::shared_ptr<WinnerSet> winners = known != kept_.end() ? known->second.winners : std::make_shared<WinnerSet>();
  while (true) {
    const NearCache::Ticket ticket = store_.cache().ticket();
    const Instant requested_at = Clock::now();
    RedisWords arguments;
    arguments.add(winners->epoch).add(static_cast<std::int64_t>(winners->bytes())).add(winners->tail);
    const RedisResult result = co_await store_.run(SaleStore::Script::winners, sale, arguments);
    const RedisValue reply = result.value();
    if (!result.ok() || reply.size() == 1) co_return;
    const auto length = static_cast<std::size_t>(reply[4].integer());
    if (reply[2].integer() == 0) winners = std::make_shared<WinnerSet>(WinnerSet{std::string{reply[1].text()}});
    if (!keep(sale, winners, length)) {
      next_tries_.store(sale, Clock::now() + pause_without_room, 0);
      co_return;
    }
    winners->add(reply[3].text());
    if (winners->bytes() + 4 <= length) continue;
    const SaleState state = SaleState::parse(reply[0]);
    const Duration lifetime =
        std::min(state.valid_for(), max_entry_lifetime) - std::chrono::ceil<Duration>(Clock::now() - requested_at);
    store_.cache().store(ticket, sale, Entry{state, requested_at, winners}, lifetime, sizeof(Entry) + winners->bytes());
    co_return;
  }
}

}  // namespace sluice::features::seckill
