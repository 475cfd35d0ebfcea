#include "features/rate_limit/local_store.hpp"

#include <array>
#include <chrono>
#include <optional>
#include <utility>

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t index_and_list_bytes = 96;
constexpr int most_evictions_per_call = 8;

}  // namespace

std::size_t LocalStore::Entry::bytes() const {
  return sizeof(Entry) + index_and_list_bytes + key.size() + state.heap_bytes();
}

void LocalStore::take(std::span<LocalCheck> checks, std::int64_t now_ms) {
  struct Held {
    std::unique_lock<std::mutex> lock;
    Entry* entry = nullptr;
    std::optional<CheckEvaluator> evaluator;
  };
  std::array<Held, most_zones_per_request> held;
  // Stores are always locked in address order, which prevents deadlock.
  std::ranges::sort(checks, std::less{}, &LocalCheck::store);
  bool granted = true;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const auto [store, check] = checks[i];
    held[i].lock = std::unique_lock{store->mutex_};
    held[i].entry = &store->touch(check->key);
    const bool fits = held[i].evaluator.emplace(held[i].entry->state, *check, now_ms).fits();
    granted = granted && (fits || check->shadow);
  }
  for (std::size_t i = 0; i < checks.size(); ++i) {
    held[i].evaluator->apply(Action::take, granted);
    checks[i].store->account_and_evict(*held[i].entry, Action::take, *checks[i].check, now_ms);
  }
}

void LocalStore::apply(Action action, Check& check, std::int64_t now_ms) {
  const std::lock_guard lock{mutex_};
  Entry& entry = touch(check.key);
  CheckEvaluator{entry.state, check, now_ms}.apply(action, true);
  account_and_evict(entry, action, check, now_ms);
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

// Updates the accounting for the entry, which must be first in the list, and evicts old entries.
void LocalStore::account_and_evict(Entry& entry, Action action, const Check& check, std::int64_t now_ms) {
  const bool holds_slots = check.policy.algorithm == Algorithm::concurrency;
  if (is_fallback_ && !holds_slots) {
    // A reservation is reported only once it has been settled.
    if (check.result.taken && !check.policy.reserves) entry.unreported += check.cost;
    if (action == Action::refund && !check.policy.reserves) entry.unreported -= check.cost;
    if (action == Action::settle) entry.unreported += check.real_cost;
    entry.unreported = std::clamp<std::int64_t>(entry.unreported, 0, check.result.used);
    if (entry.unreported > 0)
      unreported_[&entry] = {check.whole_policy ? *check.whole_policy : check.policy, check.policy};
  }
  bytes_ += entry.bytes() - std::exchange(entry.counted_bytes, entry.bytes());
  const auto moment = static_cast<double>(now_ms);
  if (entry.state.expires_at_ms <= moment) erase(entries_.begin());

  for (int tries = 0; tries < most_evictions_per_call && entries_.size() > 1; ++tries) {
    const auto oldest = std::prev(entries_.end());
    // Slots in use and overrides are never evicted. Connections bound the former, and the operator the latter.
    const bool kept = oldest->state.holds_slots() || oldest->state.override_ends_ms > moment;
    if (bytes_ <= most_bytes_ && (kept || oldest->state.expires_at_ms > moment)) break;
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

std::vector<LocalStore::Unreported> LocalStore::collect(std::int64_t now_ms, std::size_t most,
                                                        const std::function<bool(std::string_view)>& wanted) {
  const std::lock_guard lock{mutex_};
  std::vector<Unreported> collected;
  for (auto place = unreported_.begin(); place != unreported_.end() && collected.size() < most;) {
    Entry& entry = *place->first;
    const auto& [whole, share] = place->second;
    if (!wanted(entry.key)) {
      ++place;
      continue;
    }
    Check check{share};
    CheckEvaluator{entry.state, check, now_ms}.apply(Action::read, true);
    const std::int64_t amount = std::min(std::exchange(entry.unreported, 0), check.result.used);
    const std::int64_t age_ms =
        std::max<std::int64_t>(0, now_ms - static_cast<std::int64_t>(entry.state.usage_time_ms()));
    if (amount > 0) collected.push_back({entry.key, amount, age_ms, whole, share});
    place = unreported_.erase(place);
  }
  return collected;
}

void LocalStore::put_back(const Unreported& usage) {
  const std::lock_guard lock{mutex_};
  const auto known = index_.find(usage.key);
  if (known == index_.end()) return;
  known->second->unreported += usage.amount;
  unreported_[&*known->second] = {usage.whole, usage.share};
}

bool LocalStore::has_unreported() {
  const std::lock_guard lock{mutex_};
  return !unreported_.empty();
}

std::optional<Policy> LocalStore::latest_policy(std::string_view key) {
  const std::lock_guard lock{mutex_};
  const auto known = index_.find(key);
  if (known == index_.end() || !known->second->state.latest_policy) return std::nullopt;
  return *known->second->state.latest_policy;
}

std::vector<KeyExceptions> LocalStore::exceptions(std::string_view after, std::size_t most, std::int64_t now_ms) {
  std::vector<KeyExceptions> found;
  std::unique_lock lock{mutex_};
  for (const Entry& entry : entries_) {
    const auto override_ends_ms = static_cast<std::int64_t>(entry.state.override_ends_ms);
    const auto ban_ends_ms = static_cast<std::int64_t>(entry.state.ban_ends_ms);
    if (std::max(override_ends_ms, ban_ends_ms) > now_ms && entry.key > after)
      found.push_back(
          {entry.key, static_cast<std::int64_t>(entry.state.override_limit), override_ends_ms, ban_ends_ms});
  }
  lock.unlock();
  std::ranges::sort(found, {}, &KeyExceptions::name);
  found.resize(std::min(most, found.size()));
  return found;
}

}  // namespace sluice::features::rate_limit
