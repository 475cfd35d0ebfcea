#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "features/rate_limit/key_state.hpp"

namespace sluice::features::rate_limit {

inline constexpr std::size_t most_zones_per_request = 16;

class LocalStore;

struct LocalCheck {
  LocalStore* store;
  Check* check;
};

// Keeps one zone's counts in memory for the whole process. When it is full, the least recently used key is evicted.
class LocalStore {
 public:
  // Usage that was admitted locally during a Redis outage, and that Redis does not know of yet.
  struct Unreported {
    std::string key;
    std::int64_t amount;
    std::int64_t age_ms;
    Policy whole;  // Redis counts with this policy.
    Policy share;  // This store counts with this one.
  };

  // A store that is the fallback for Redis also tracks the usage that must be written back.
  LocalStore(std::size_t most_bytes, bool is_fallback) : most_bytes_(most_bytes), is_fallback_(is_fallback) {}

  // Takes from all of the stores or from none. No store may appear twice.
  static void take(std::span<LocalCheck> checks, std::int64_t now_ms);
  void apply(Action action, Check& check, std::int64_t now_ms);

  void set_size(std::size_t most_bytes);

  // Removes and returns the unreported usage of up to `most` keys that `wanted` accepts. Expired usage is dropped.
  std::vector<Unreported> collect(std::int64_t now_ms, std::size_t most,
                                  const std::function<bool(std::string_view)>& wanted);
  void put_back(const Unreported& usage);
  bool has_unreported();

  std::optional<Policy> latest_policy(std::string_view key);
  // The first keys after `after`, by name, that have an override or a ban.
  std::vector<KeyExceptions> exceptions(std::string_view after, std::size_t most, std::int64_t now_ms);

 private:
  struct Entry {
    std::size_t bytes() const;

    std::string key;
    KeyState state;
    std::int64_t unreported = 0;
    std::size_t counted_bytes = 0;
  };
  using Entries = std::list<Entry>;  // The most recently used entry is first.

  Entry& touch(std::string_view key);
  void account_and_evict(Entry& entry, Action action, const Check& check, std::int64_t now_ms);
  void erase(Entries::iterator entry);

  std::mutex mutex_;
  std::size_t most_bytes_;
  bool is_fallback_;
  std::size_t bytes_ = 0;
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator> index_;
  std::unordered_map<Entry*, std::pair<Policy, Policy>> unreported_;  // The policies are the whole and the share.
};

}  // namespace sluice::features::rate_limit
