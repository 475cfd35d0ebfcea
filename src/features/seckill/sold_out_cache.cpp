#include "features/seckill/sold_out_cache.hpp"

#include <algorithm>

namespace sluice::features::seckill {
namespace {

// Invalidations usually remove an entry sooner. This limit bounds the harm of a lost invalidation.
constexpr Duration max_entry_lifetime{500};
constexpr std::size_t max_winner_bytes = 16 * 1024 * 1024;
constexpr std::size_t max_loads = 256;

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
  std::erase_if(loads_, [](const auto& entry) { return !entry.second.running(); });
  if (loads_.size() < max_loads && !loads_.contains(sale)) loads_.emplace(sale, load(sale));
}

Task<> SoldOutCache::load(std::string sale) {
  const std::shared_ptr<WinnerSet>* known = winners_.find(sale);
  std::shared_ptr<WinnerSet> winners = known ? *known : std::make_shared<WinnerSet>();
  while (true) {
    const NearCache::Ticket ticket = store_.cache().ticket();
    const Instant requested_at = Clock::now();
    RedisWords arguments;
    arguments.add(winners->epoch).add(static_cast<std::int64_t>(winners->bytes())).add(winners->tail);
    const RedisResult result = co_await store_.run(SaleStore::Script::winners, sale, arguments);
    const RedisValue reply = result.value();
    if (!result.ok() || reply.size() == 1) co_return;
    const auto length = static_cast<std::size_t>(reply[4].integer());
    if (length > max_winner_bytes) {
      co_await sleep_for(loop_, max_entry_lifetime);
      co_return;
    }
    if (reply[2].integer() == 0) winners = std::make_shared<WinnerSet>(WinnerSet{std::string{reply[1].text()}});
    winners->add(reply[3].text());
    winners_.store(sale, winners, winners->bytes());
    if (winners->bytes() + 4 <= length) continue;
    const SaleState state = SaleState::parse(reply[0]);
    const Duration lifetime =
        std::min(state.valid_for(), max_entry_lifetime) - std::chrono::ceil<Duration>(Clock::now() - requested_at);
    store_.cache().store(ticket, sale, Entry{state, requested_at, winners}, lifetime, sizeof(Entry) + winners->bytes());
    co_return;
  }
}

}  // namespace sluice::features::seckill
