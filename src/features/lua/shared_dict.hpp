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

// A lua_shared_dict, which any thread may use. An entry is charged about as much memory as in nginx, so a size that was
// chosen for nginx holds as many entries here.
class SharedDict {
 public:
  using Item = std::variant<bool, double, std::string>;
  enum class Condition { always, if_absent, if_present };

  // The error text that ngx.shared returns. It is empty on success.
  using ErrorText = std::string_view;
  struct Result {
    std::optional<Item> value;
    ErrorText error;
    bool evicted = false;
    bool is_stale = false;
    std::uint32_t flags = 0;
  };

  explicit SharedDict(std::size_t capacity) : capacity_(capacity) {}

  Result get(std::string_view key, bool accepts_stale);
  // An absent value deletes the key. A TTL of 0 never expires.
  Result store(std::string_view key, std::optional<Item> value, Duration ttl, std::uint32_t flags, Condition condition,
               bool may_evict);
  Result increment(std::string_view key, double amount, std::optional<double> initial, Duration initial_ttl);
  // push() and length() return the length of the list.
  Result push(std::string_view key, Item item, bool in_front);
  Result length(std::string_view key);
  Result pop(std::string_view key, bool from_front);
  // The result is absent if the key is missing, 0 if the entry never expires, and negative if it has expired.
  std::optional<Duration> remaining_ttl(std::string_view key);
  bool set_ttl(std::string_view key, Duration ttl);

  void expire_all();
  // These two visit the least recently used entries first. A `max_count` of 0 means no limit.
  std::size_t drop_expired(std::size_t max_count);
  std::vector<std::string> keys(std::size_t max_count);

  std::size_t capacity() const { return capacity_; }
  std::size_t free_space();

 private:
  struct Entry {
    bool has_expired() const { return expires_at != Instant::max() && expires_at <= Clock::now(); }

    std::string key;
    Item value;
    std::unique_ptr<std::deque<Item>> list;  // If the list is present, `value` is unused.
    Instant expires_at;
    std::uint32_t flags;
    std::size_t cost;
  };
  using Position = std::list<Entry>::iterator;

  // Both lookups mark the entry as recently used.
  Entry* find(std::string_view key);
  Entry* find_live(std::string_view key);
  Result insert(std::string_view key, Item value, Duration ttl, std::uint32_t flags, bool may_evict);
  // Removes the least recently used entries until `cost` fits. The result has only `error` and `evicted` set.
  Result make_room(std::size_t cost, bool may_evict);
  void erase(std::string_view key);

  const std::size_t capacity_;
  std::mutex mutex_;
  std::size_t used_ = 0;
  std::list<Entry> entries_;  // The least recently used entry comes first.
  std::unordered_map<std::string_view, Position> index_;
};

}  // namespace sluice::features::lua
