#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "sluice/net/loop.hpp"

namespace sluice::features::lua {

// A lua_shared_dict. Any thread may call it. An entry is charged about what it takes in nginx, so that a size which
// was chosen there holds as much here.
class SharedDict {
 public:
  using Item = std::variant<bool, double, std::string>;
  enum class Condition { always, if_absent, if_present };

  // As ngx.shared words it; empty if all went well.
  using Refusal = std::string_view;
  struct Result {
    std::optional<Item> value;
    Refusal refusal;
    bool evicted = false;
    bool is_stale = false;
    std::uint32_t flags = 0;
  };

  explicit SharedDict(std::size_t capacity) : capacity_(capacity) {}

  Result get(std::string_view key, bool accepts_stale);
  // No value deletes. A lifetime of 0 has no end.
  Result store(std::string_view key, std::optional<Item> value, Duration lifetime, std::uint32_t flags,
               Condition condition, bool may_evict);
  Result increment(std::string_view key, double amount, std::optional<double> first, Duration first_lifetime);
  // These two give the list's length.
  Result push(std::string_view key, Item item, bool in_front);
  Result length(std::string_view key);
  Result pop(std::string_view key, bool from_front);
  // Absent if there is no entry; 0 if it has no end; negative if it has expired.
  std::optional<Duration> time_left(std::string_view key);
  bool set_lifetime(std::string_view key, Duration lifetime);

  void expire_all();
  // For both, 0 is no limit. The least recently used come first.
  std::size_t drop_expired(std::size_t most);
  std::vector<std::string> keys(std::size_t most);

  std::size_t capacity() const { return capacity_; }
  std::size_t free_space();

 private:
  struct Entry {
    bool has_expired() const { return end != Instant::max() && end <= Clock::now(); }

    std::string key;
    Item value;
    std::unique_ptr<std::deque<Item>> list;  // in place of the value
    Instant end;
    std::uint32_t flags;
    std::size_t cost;
  };
  using Place = std::list<Entry>::iterator;

  // These count as a use.
  Entry* find(std::string_view key);
  Entry* find_live(std::string_view key);
  Result insert(std::string_view key, Item value, Duration lifetime, std::uint32_t flags, bool may_evict);
  // Sets `refusal` or `evicted`.
  Result make_room(std::size_t cost, bool may_evict);
  void erase(std::string_view key);

  const std::size_t capacity_;
  std::mutex mutex_;
  std::size_t used_ = 0;
  std::list<Entry> entries_;  // the least recently used first
  std::unordered_map<std::string_view, Place> places_;
};

}  // namespace sluice::features::lua
