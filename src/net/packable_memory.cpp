#include "sluice/net/packable_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace sluice {
namespace {

constexpr std::size_t page_size = 4096;
constexpr std::size_t word_count = PackableMemory::capacity / sizeof(std::uint64_t);

}  // namespace

PackableMemory::PackableMemory()
    : words_(static_cast<std::uint64_t*>(std::aligned_alloc(page_size, capacity)), std::free) {
  if (!words_) throw std::bad_alloc{};
  std::fill_n(words_.get(), word_count, 0);
}

void* PackableMemory::allocate(std::size_t size) {
  // Blocks are aligned to 16 bytes, as malloc's are.
  const std::size_t words = (size + 15) / 16 * 2;
  if (size > capacity || words > word_count - used_words_) return nullptr;
  return words_.get() + std::exchange(used_words_, used_words_ + words);
}

void PackableMemory::pack() {
  // A larger page would hold other data too.
  if (::sysconf(_SC_PAGESIZE) != page_size || std::exchange(is_packed_, true)) return;
  const std::size_t count = used_words_ - std::count(words_.get(), words_.get() + used_words_, 0);
  packed_indexes_.reserve(count);
  packed_words_.reserve(count);
  for (std::size_t i = 0; i < used_words_; ++i) {
    if (words_[i] == 0) continue;
    packed_indexes_.push_back(static_cast<std::uint16_t>(i));
    packed_words_.push_back(words_[i]);
  }
  ::madvise(words_.get(), capacity, MADV_DONTNEED);
}

void PackableMemory::restore() {
  for (std::size_t i = 0; i < packed_words_.size(); ++i) words_[packed_indexes_[i]] = packed_words_[i];
  packed_indexes_ = std::vector<std::uint16_t>{};
  packed_words_ = std::vector<std::uint64_t>{};
  is_packed_ = false;
}

}  // namespace sluice
