#include "features/lua/shared_dict.hpp"

#include <bit>

namespace sluice::features::lua {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t entry_overhead = 68;
constexpr std::size_t item_overhead = 24;
constexpr SharedDict::Refusal not_a_list = "value not a list";

std::size_t cost_of(std::size_t overhead, const SharedDict::Item& item) {
  const auto* text = std::get_if<std::string>(&item);
  const std::size_t size = overhead + (text ? text->size() : sizeof(double));
  return size <= page / 2 ? std::bit_ceil(size) : (size + page - 1) / page * page;
}

Instant end_after(Duration lifetime) { return lifetime.count() > 0 ? Clock::now() + lifetime : Instant::max(); }

}  // namespace

SharedDict::Entry* SharedDict::find(std::string_view key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, place->second);
  return &*place->second;
}

SharedDict::Entry* SharedDict::find_live(std::string_view key) {
  const auto place = places_.find(key);
  return place == places_.end() || place->second->has_expired() ? nullptr : find(key);
}

void SharedDict::erase(std::string_view key) {
  const auto found = places_.find(key);
  if (found == places_.end()) return;
  const Place place = found->second;
  places_.erase(found);
  used_ -= place->cost;
  entries_.erase(place);
}

SharedDict::Result SharedDict::make_room(std::size_t cost, bool may_evict) {
  Result result;
  while (cost <= capacity_ && used_ + cost > capacity_) {
    const bool is_live = !entries_.front().has_expired();
    if (is_live && !may_evict) break;
    result.evicted |= is_live;
    erase(entries_.front().key);
  }
  if (used_ + cost > capacity_) result.refusal = "no memory";
  return result;
}

SharedDict::Result SharedDict::insert(std::string_view key, Item value, Duration lifetime, std::uint32_t flags,
                                      bool may_evict) {
  erase(key);
  for (int i = 0; i < 2 && !entries_.empty() && entries_.front().has_expired(); ++i) erase(entries_.front().key);
  const std::size_t cost = cost_of(entry_overhead + key.size(), value);
  Result result = make_room(cost, may_evict);
  if (!result.refusal.empty()) return result;
  entries_.push_back({std::string{key}, std::move(value), nullptr, end_after(lifetime), flags, cost});
  places_.emplace(entries_.back().key, std::prev(entries_.end()));
  used_ += cost;
  return result;
}

SharedDict::Result SharedDict::get(std::string_view key, bool accepts_stale) {
  const std::lock_guard lock{mutex_};
  const Entry* entry = accepts_stale ? find(key) : find_live(key);
  if (!entry) return {};
  if (entry->list) return {.refusal = "value is a list"};
  return {.value = entry->value, .is_stale = accepts_stale && entry->has_expired(), .flags = entry->flags};
}

SharedDict::Result SharedDict::store(std::string_view key, std::optional<Item> value, Duration lifetime,
                                     std::uint32_t flags, Condition condition, bool may_evict) {
  const std::lock_guard lock{mutex_};
  if (condition == Condition::if_absent && find_live(key)) return {.refusal = "exists"};
  if (condition == Condition::if_present && !find_live(key)) return {.refusal = "not found"};
  if (value) return insert(key, std::move(*value), lifetime, flags, may_evict);
  erase(key);
  return {};
}

SharedDict::Result SharedDict::increment(std::string_view key, double amount, std::optional<double> first,
                                         Duration first_lifetime) {
  const std::lock_guard lock{mutex_};
  if (Entry* entry = find_live(key)) {
    double* number = entry->list ? nullptr : std::get_if<double>(&entry->value);
    return number ? Result{*number += amount} : Result{.refusal = "not a number"};
  }
  if (!first) return {.refusal = "not found"};
  Result result = insert(key, *first + amount, first_lifetime, 0, true);
  if (result.refusal.empty()) result.value = *first + amount;
  return result;
}

SharedDict::Result SharedDict::push(std::string_view key, Item item, bool in_front) {
  const std::lock_guard lock{mutex_};
  if (!find_live(key)) {
    if (Result made = insert(key, false, {}, 0, false); !made.refusal.empty()) return made;
    entries_.back().list = std::make_unique<std::deque<Item>>();
  }
  Entry& entry = entries_.back();
  if (!entry.list) return {.refusal = not_a_list};
  const std::size_t cost = cost_of(item_overhead, item);
  const Instant end = std::exchange(entry.end, Instant::max());  // it must not expire while room is made
  Result room = make_room(cost, false);
  entry.end = end;
  if (!room.refusal.empty()) {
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
  if (entry && !entry->list) return {.refusal = not_a_list};
  return {entry ? static_cast<double>(entry->list->size()) : 0};
}

SharedDict::Result SharedDict::pop(std::string_view key, bool from_front) {
  const std::lock_guard lock{mutex_};
  Entry* entry = find_live(key);
  if (!entry || !entry->list) return {.refusal = entry ? not_a_list : ""};
  const auto place = from_front ? entry->list->begin() : std::prev(entry->list->end());
  const std::size_t cost = cost_of(item_overhead, *place);
  Result result{std::move(*place)};
  entry->list->erase(place);
  entry->cost -= cost;
  used_ -= cost;
  if (entry->list->empty()) erase(key);
  return result;
}

std::optional<Duration> SharedDict::time_left(std::string_view key) {
  const std::lock_guard lock{mutex_};
  const auto place = places_.find(key);
  if (place == places_.end()) return std::nullopt;
  if (place->second->end == Instant::max()) return Duration{0};
  const Duration left = std::chrono::ceil<Duration>(place->second->end - Clock::now());
  return left.count() == 0 ? Duration{-1} : left;
}

bool SharedDict::set_lifetime(std::string_view key, Duration lifetime) {
  const std::lock_guard lock{mutex_};
  const auto place = places_.find(key);
  if (place != places_.end()) place->second->end = end_after(lifetime);
  return place != places_.end();
}

void SharedDict::expire_all() {
  const std::lock_guard lock{mutex_};
  const Instant now = Clock::now();
  for (Entry& entry : entries_) entry.end = now;
}

std::size_t SharedDict::drop_expired(std::size_t most) {
  const std::lock_guard lock{mutex_};
  std::size_t dropped = 0;
  for (auto next = entries_.begin(); next != entries_.end() && (most == 0 || dropped < most);) {
    const Entry& entry = *next++;
    if (!entry.has_expired()) continue;
    erase(entry.key);
    ++dropped;
  }
  return dropped;
}

std::vector<std::string> SharedDict::keys(std::size_t most) {
  const std::lock_guard lock{mutex_};
  std::vector<std::string> found;
  for (const Entry& entry : entries_) {
    if (most > 0 && found.size() == most) break;
    if (!entry.has_expired()) found.push_back(entry.key);
  }
  return found;
}

std::size_t SharedDict::free_space() {
  const std::lock_guard lock{mutex_};
  return (capacity_ - used_) / page * page;
}

}  // namespace sluice::features::lua
