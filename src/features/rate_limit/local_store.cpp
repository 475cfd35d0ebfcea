#include "features/rate_limit/local_store.hpp"

#include <array>
#include <chrono>
#include <optional>
#include <utility>

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t index_and_list_bytes = 96;
constexpr std::size_t empty_log_bytes = 700;
constexpr int most_evictions_per_call = 8;

}  // namespace

std::size_t LocalStore::Entry::bytes() const {
  const std::size_t log_bytes = state.log ? empty_log_bytes + state.log->size() * sizeof(MeterState::LogEntry) : 0;
  return sizeof(Entry) + index_and_list_bytes + key.size() + log_bytes;
}

void LocalStore::take(std::span<LocalClaim> claims, std::int64_t now) {
  struct Held {
    std::unique_lock<std::mutex> lock;
    Entry* entry = nullptr;
    std::optional<Meter> meter;
  };
  std::array<Held, most_zones_per_request> held;
  // Locking in one order keeps two requests from waiting for each other.
  std::ranges::sort(claims, std::less{}, &LocalClaim::store);
  bool granted = true;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    const auto [store, claim] = claims[i];
    held[i].lock = std::unique_lock{store->mutex_};
    held[i].entry = &store->touch(claim->key);
    const bool fits = held[i].meter.emplace(held[i].entry->state, *claim, now).fits();
    granted = granted && (fits || claim->shadow);
  }
  for (std::size_t i = 0; i < claims.size(); ++i) {
    held[i].meter->apply(Action::take, granted);
    claims[i].store->settle(*held[i].entry, Action::take, *claims[i].claim, now);
  }
}

void LocalStore::apply(Action action, Claim& claim, std::int64_t now) {
  const std::lock_guard lock{mutex_};
  Entry& entry = touch(claim.key);
  Meter{entry.state, claim, now}.apply(action, true);
  settle(entry, action, claim, now);
}

void LocalStore::set_size(std::size_t most_bytes) {
  const std::lock_guard lock{mutex_};
  most_bytes_ = most_bytes;
}

LocalStore::Entry& LocalStore::touch(std::string_view key) {
  if (const auto known = index_.find(key); known != index_.end()) {
    entries_.splice(entries_.begin(), entries_, known->second);
  } else {
    entries_.push_front({std::string{key}});
    index_.emplace(entries_.front().key, entries_.begin());
  }
  return entries_.front();
}

// The entry is the first of the list.
void LocalStore::settle(Entry& entry, Action action, const Claim& claim, std::int64_t now) {
  const bool holds_slots = claim.policy.algorithm == Algorithm::concurrency;
  if (stands_in_ && !holds_slots) {
    if (claim.reading.taken) entry.unreported += claim.cost;
    if (action == Action::refund) entry.unreported -= claim.cost;
    entry.unreported = std::clamp<std::int64_t>(entry.unreported, 0, claim.reading.used);
    if (entry.unreported > 0) unreported_.insert(&entry);
  }
  bytes_ += entry.bytes() - std::exchange(entry.counted_bytes, entry.bytes());
  const auto moment = static_cast<double>(now);
  if (entry.state.ends <= moment) erase(entries_.begin());

  for (int tries = 0; tries < most_evictions_per_call && entries_.size() > 1; ++tries) {
    const auto oldest = std::prev(entries_.end());
    // Slots are bounded by the connections that hold them, and overrides by the operator who sets them.
    const bool kept = (holds_slots && oldest->state.used > 0) || oldest->state.override_ends > moment;
    if (bytes_ <= most_bytes_ && (kept || oldest->state.ends > moment)) break;
    if (kept) {
      entries_.splice(entries_.begin(), entries_, oldest);
    } else {
      erase(oldest);
    }
  }
}

void LocalStore::erase(Entries::iterator entry) {
  bytes_ -= entry->counted_bytes;
  unreported_.erase(&*entry);
  index_.erase(entry->key);
  entries_.erase(entry);
}

std::vector<LocalStore::Unreported> LocalStore::collect(const Policy& policy, std::int64_t now, std::size_t most,
                                                        const std::function<bool(std::string_view)>& wanted) {
  const std::lock_guard lock{mutex_};
  std::vector<Unreported> collected;
  for (auto place = unreported_.begin(); place != unreported_.end() && collected.size() < most;) {
    Entry& entry = **place;
    if (!wanted(entry.key)) {
      ++place;
      continue;
    }
    Claim claim{policy};
    Meter{entry.state, claim, now}.apply(Action::read, true);
    const std::int64_t amount = std::min(std::exchange(entry.unreported, 0), claim.reading.used);
    const std::int64_t age = std::max<std::int64_t>(0, now - static_cast<std::int64_t>(entry.state.at));
    if (amount > 0) collected.push_back({entry.key, amount, age});
    place = unreported_.erase(place);
  }
  return collected;
}

void LocalStore::put_back(const Unreported& usage) {
  const std::lock_guard lock{mutex_};
  const auto known = index_.find(usage.key);
  if (known == index_.end()) return;
  known->second->unreported += usage.amount;
  unreported_.insert(&*known->second);
}

bool LocalStore::has_unreported() {
  const std::lock_guard lock{mutex_};
  return !unreported_.empty();
}

}  // namespace sluice::features::rate_limit
