#pragma once

#include <algorithm>
#include <vector>

#include "sluice/net/loop.hpp"

namespace sluice {

// Idle connections that one thread keeps for reuse, each until its timeout. `Pointer` is an owning smart pointer.
template <class Pointer>
class IdlePool {
 public:
  explicit IdlePool(Loop& loop) : expiry_(loop, [this] { close_expired(); }) {}

  // Adds a connection. If the pool then exceeds `capacity`, the oldest connection is closed.
  void put(Pointer connection, Duration timeout, std::size_t capacity) {
    const Instant deadline = Clock::now() + timeout;
    entries_.push_back({std::move(connection), deadline});
    if (deadline < next_expiry_) expiry_.set(next_expiry_ = deadline);
    if (entries_.size() > capacity) extract(entries_.begin());
  }

  // The newest connection that satisfies the predicate, or null.
  template <class Predicate>
  Pointer take(Predicate is_wanted) {
    for (auto entry = entries_.end(); entry != entries_.begin();) {
      if (is_wanted(*(--entry)->connection)) return extract(entry);
    }
    return nullptr;
  }
  Pointer take() { return empty() ? nullptr : extract(entries_.end() - 1); }

  void close(const typename Pointer::element_type& connection) {
    take([&connection](const auto& kept) { return &kept == &connection; });
  }
  void clear() {
    while (!empty()) take();
  }

  bool empty() const { return entries_.empty(); }
  std::size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Pointer connection;
    Instant deadline;
  };

  // A connection leaves the list before it is destroyed, so its destructor may look at the pool.
  Pointer extract(typename std::vector<Entry>::iterator entry) {
    Pointer connection = std::move(entry->connection);
    entries_.erase(entry);
    return connection;
  }

  void close_expired() {
    std::vector<Pointer> expired;
    const Instant now = Clock::now();
    next_expiry_ = Instant::max();
    for (Entry& entry : entries_) {
      if (entry.deadline <= now) {
        expired.push_back(std::move(entry.connection));
      } else {
        next_expiry_ = std::min(next_expiry_, entry.deadline);
      }
    }
    std::erase_if(entries_, [](const Entry& entry) { return !entry.connection; });
    expiry_.set(next_expiry_);
  }

  std::vector<Entry> entries_;  // The oldest connection is first.
  Instant next_expiry_ = Instant::max();
  Timer expiry_;
};

}  // namespace sluice
