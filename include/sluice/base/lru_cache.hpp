#pragma once

#include <list>
#include <string>
#include <string_view>
#include <unordered_map>

namespace sluice {

// A map from text to values within a budget of bytes, which evicts the least recently used. It is not thread-safe.
template <class T>
class LruCache {
 public:
  explicit LruCache(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  // The pointer is valid until the cache next changes.
  T* find(std::string_view key) {
    const auto place = by_key_.find(key);
    if (place == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, place->second);
    return &entries_.front().value;
  }

  // `bytes` is what the value holds on the heap.
  void store(std::string_view key, T value, std::size_t bytes) {
    constexpr std::size_t bookkeeping = 96;
    erase(key);
    bytes += key.size() + sizeof(Entry) + bookkeeping;
    if (bytes > most_bytes_) return;
    while (bytes_ + bytes > most_bytes_) erase(std::prev(entries_.end()));
    entries_.push_front({std::string{key}, std::move(value), bytes});
    by_key_.emplace(entries_.front().key, entries_.begin());
    bytes_ += bytes;
  }

  void erase(std::string_view key) {
    if (const auto place = by_key_.find(key); place != by_key_.end()) erase(place->second);
  }

  void erase_prefix(std::string_view prefix) {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      entry = entry->key.starts_with(prefix) ? erase(entry) : std::next(entry);
    }
  }

  std::size_t bytes() const { return bytes_; }

 private:
  struct Entry {
    std::string key;
    T value;
    std::size_t bytes;
  };
  using Place = typename std::list<Entry>::iterator;

  Place erase(Place entry) {
    bytes_ -= entry->bytes;
    by_key_.erase(entry->key);
    return entries_.erase(entry);
  }

  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;  // The most recently used entry is first.
  std::unordered_map<std::string_view, Place> by_key_;
};

}  // namespace sluice
