#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

namespace sluice {

// A few pages that are mostly zero. While nothing uses them, they can be swapped for a list of their nonzero words.
class PackableMemory {
 public:
  static constexpr std::size_t capacity = 28 * 1024;

  PackableMemory();

  // The bytes are zero, and last as long as this object. The result is null if there is no room.
  void* allocate(std::size_t size);
  bool owns(const void* pointer) const {
    return reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(words_.get()) < capacity;
  }
  // The distance from an owned block to the end of the pages.
  std::size_t bytes_from(const void* block) const {
    return reinterpret_cast<const char*>(words_.get()) + capacity - static_cast<const char*>(block);
  }

  // Gives the pages back to the system. Their contents may not be used until unpack() has been called.
  void pack();
  void unpack() {
    if (is_packed_) restore();
  }

 private:
  void restore();

  std::unique_ptr<std::uint64_t[], void (*)(void*)> words_;
  std::size_t used_words_ = 0;
  bool is_packed_ = false;
  std::vector<std::uint16_t> packed_indexes_;
  std::vector<std::uint64_t> packed_words_;
};

}  // namespace sluice
