#include "features/lua/shared_dict.hpp"

#include <bit>

namespace sluice::features::lua {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t entry_overhead = 68;
constexpr std::size_t item_overhead = 24;
constexpr SharedDict::ErrorText not_a_list = "value not a list";

std::size_t cost_of(std::size_t overhead, const SharedDict::Item& item) {
  const auto* text = std::get_if<std::string>(&item);
  const std::size_t size = overhead + (text ? text->size() : sizeof(double));
  return size <= page / 2 ? std::bit_ceil(size) : (size + page - 1) / page * page;
}

Instant expiry_after(Duration ttl) { return ttl.count() > 0 ? Clock::now() + ttl : Instant::max(); }

}  // namespace

SharedDict::Entry* SharedDict::find(std::string_view key) {
  const auto position = index_.find(key);
  if (position == index_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, position->second);
  return &*position->second;
}

SharedDict::Entry* SharedDict::find_live(std::string_view key) {
  const auto position = index_.find(key);
  return position == index_.end() || position->second->has_expired() ? nullptr : find(key);
}

void SharedDict::erase(std::string_view key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return;
  const Position position = found->second;
  index_.erase(found);
  used_ -= position->cost;
  entries_.erase(position);
}

SharedDict::Result SharedDict::make_room(std::size_t cost, bool may_evict) {
  Result result;
  while (cost <= capacity_ && used_ + cost > capacity_) {
    const bool is_live = !entries_.front().has_expired();
    if (is_live && !may_evict) break;
    result.evicted |= is_live;
    erase(entries_.front().key);
  }
  if (used_ + cost > capacity_) result.error = "no memory";
  return result;
}

SharedDict::Result SharedDict::insert(std::string_view key, Item value, Duration ttl, std::uint32_t flags,
                                      bool may_evict) {
  erase(key);
  for (int i = 0; i < 2 && !entries_.empty() && entries_.front().has_expired(); ++i) erase(entries_.front().key);
  const std::size_t cost = cost_of(entry_overhead + key.size(), value);
  Result result = make_room(cost, may_evict);
  if (!result.error.empty()) return result;
  entries_.push_back({std::string{key}, std::move(value), nullptr, expiry_after(ttl), flags, cost});
  index_.emplace(entries_.back().key, std::prev(entries_.end()));
  used_ += cost;
  return result;
}

SharedDict::Result SharedDict::get(std::string_view key, bool accepts_stale) {
  const std::lock_guard lock{mutex_};
  const Entry* entry = accepts_stale ? find(key) : find_live(key);
  if (!entry) return {};
  if (entry->list) return {.error = "value is a list"};
  return {.value = entry->value, .is_stale = accepts_stale && entry->has_expired(), .flags = entry->flags};
}

SharedDict::Result SharedDict::store(std::string_view key, std::optional<Item> value, Duration ttl, std::uint32_t flags,
                                     Condition condition, bool may_evict) {
  const std::lock_guard lock{mutex_};
  if (condition == Condition::if_absent && find_live(key)) return {.error = "exists"};
  if (condition == Condition::if_present && !find_live(key)) return {.error = "not found"};
  if (value) return insert(key, std::move(*value), ttl, flags, may_evict);
  erase(key);
  return {};
}

SharedDict::Result SharedDict::increment(std::string_view key, double amount, std::optional<double> initial,
                                         Duration initial_ttl) {
  const std::lock_guard lock{mutex_};
  if (Entry* entry = find_live(key)) {
    double* number = entry->list ? nullptr : std::get_if<double>(&entry->value);
    return number ? Result{*number += amount} : Result{.error = "not a number"};
  }
  if (!initial) return {.error = "not found"};
  Result result = insert(key, *initial + amount, initial_ttl, 0, true);
  if (result.error.empty()) result.value = *initial + amount;
  return result;
}

SharedDict::Result SharedDict::push(std::string_view key, Item item, bool in_front) {
  const std::lock_guard lock{mutex_};
  if (!find_live(key)) {
    if (Result made = insert(key, false, {}, 0, false); !made.error.empty()) return made;
    entries_.back().list = std::make_unique<std::deque<Item>>();
  }
  Entry& entry = entries_.back();
  if (!entry.list) return {.error = not_a_list};
  const std::size_t cost = cost_of(item_overhead, item);
  // The entry must not expire while make_room() runs.
  const Instant expires_at = std::exchange(entry.expires_at, Instant::max());
  Result room = make_room(cost, false);
  entry.expires_at = expires_at;
  if (!room.error.empty()) {
    if (entry.list->empty()) erase(key);
    return room;
  }
  entry.list->insert(in_front ? entry.list->begin() : entry.list->end(), std::move(item));
  entry.cost += cost;
  used_ += cost;
  return {static_cast<double>(entry.list->size())};
}

SharedDict::Result SharedDict::length(std::string_view key) {
  const std::lock_guard lock{mutex_};
  const Entry* entry = find_live(key);
  if (entry && !entry->list) return {.error = not_a_list};
  return {entry ? static_cast<double>(entry->list->size()) : 0};
}

SharedDict::Result SharedDict::pop(std::string_view key, bool from_front) {
  const std::lock_guard lock{mutex_};
  Entry* entry = find_live(key);
  if (!entry || !entry->list) return {.error = entry ? not_a_list : ""};
  const auto position = from_front ? entry->list->begin() : std::prev(entry->list->end());
  const std::size_t cost = cost_of(item_overhead, *position);
  Result result{std::move(*position)};
  entry->list->erase(position);
  entry->cost -= cost;
  used_ -= cost;
  if (entry->list->empty()) erase(key);
  return result;
}

std::optional<Duration> SharedDict::remaining_ttl(std::string_view key) {
  const std::lock_guard lock{mutex_};
  const auto position = index_.find(key);
  if (position == index_.end()) return std::nullopt;
  if (position->second->expires_at == Instant::max()) return Duration{0};
  const Duration left = time_until(position->second->expires_at);
  return left.count() == 0 ? Duration{-1} : left;
}

bool SharedDict::set_ttl(std::string_view key, Duration ttl) {
  const std::lock_guard lock{mutex_};
  const auto position = index_.find(key);
  if (position != index_.end()) position->second->expires_at = expiry_after(ttl);
  return position != index_.end();
}

void SharedDict::expire_all() {
  const std::lock_guard lock{mutex_};
  const Instant now = Clock::now();
  for (Entry& entry : entries_) entry.expires_at = now;
}

std::size_t SharedDict::drop_expired(std::size_t max_count) {
  const std::lock_guard lock{mutex_};
  std::size_t dropped = 0;
  for (auto next = entries_.begin(); next != entries_.end() && (max_count == 0 || dropped < max_count);) {
    const Entry& entry = *next++;
    if (!entry.has_expired()) continue;
    erase(entry.key);
    ++dropped;
  }
  return dropped;
}

std::vector<std::string> SharedDict::keys(std::size_t max_count) {
  const std::lock_guard lock{mutex_};
  std::vector<std::string> found;
  for (const Entry& entry : entries_) {
    if (max_count > 0 && found.size() == max_count) break;
    if (!entry.has_expired()) found.push_back(entry.key);
  }
  return found;
}

std::size_t SharedDict::free_space() {
  const std::lock_guard lock{mutex_};
  return (capacity_ - used_) / page * page;
}

}  // namespace sluice::features::lua
