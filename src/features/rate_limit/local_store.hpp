#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "features/rate_limit/meter.hpp"

namespace sluice::features::rate_limit {

inline constexpr std::size_t most_zones_per_request = 16;

class LocalStore;

struct LocalClaim {
  LocalStore* store;
  Claim* claim;
};

// One zone's counts for the whole process. When it is full, the key that was seen longest ago is forgotten.
class LocalStore {
 public:
  // What was admitted here while Redis was away.
  struct Unreported {
    std::string key;
    std::int64_t amount;
    std::int64_t age;
  };

  // A store that stands in for Redis remembers what it has yet to report.
  LocalStore(std::size_t most_bytes, bool stands_in) : most_bytes_(most_bytes), stands_in_(stands_in) {}

  // Takes from all or none, each store being a different one.
  static void take(std::span<LocalClaim> claims, std::int64_t now);
  void apply(Action action, Claim& claim, std::int64_t now);

  void set_size(std::size_t most_bytes);

  // Hands over up to `most` keys that `wanted` accepts. Usage that has lapsed is left out.
  std::vector<Unreported> collect(const Policy& policy, std::int64_t now, std::size_t most,
                                  const std::function<bool(std::string_view)>& wanted);
  void put_back(const Unreported& usage);
  bool has_unreported();

 private:
  struct Entry {
    std::size_t bytes() const;

    std::string key;
    MeterState state;
    std::int64_t unreported = 0;
    std::size_t counted_bytes = 0;
  };
  using Entries = std::list<Entry>;  // the most recently seen first

  Entry& touch(std::string_view key);
  void settle(Entry& entry, Action action, const Claim& claim, std::int64_t now);
  void erase(Entries::iterator entry);

  std::mutex mutex_;
  std::size_t most_bytes_;
  bool stands_in_;
  std::size_t bytes_ = 0;
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator> index_;
  std::unordered_set<Entry*> unreported_;
};

}  // namespace sluice::features::rate_limit
