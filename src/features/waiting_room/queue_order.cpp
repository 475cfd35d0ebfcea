#include "features/waiting_room/queue_order.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include <boost/endian/conversion.hpp>

namespace sluice::features::waiting_room {

// std::shuffle is not used, because its result depends on the standard library.
Shuffle::Shuffle(std::int64_t first, std::int64_t end, std::string_view seed)
    : first_(first), seed_(seed), offsets_(end - first) {
  std::seed_seq sequence(seed.begin(), seed.end());
  std::mt19937_64 random{sequence};
  std::iota(offsets_.begin(), offsets_.end(), 0);
  for (std::size_t left = offsets_.size(); left > 1; --left) std::swap(offsets_[left - 1], offsets_[random() % left]);
}

Presence::Presence(std::int64_t first, std::int64_t end, std::string_view bits)
    : first_(first), end_(end), words_((end - first) / 64 + 1) {
  std::int64_t total = 0;
  for (Word& word : words_) {
    char bytes[sizeof word.bits]{};
    bits.remove_prefix(bits.copy(bytes, sizeof bytes));
    word = {boost::endian::load_big_u64(reinterpret_cast<const unsigned char*>(bytes)), total};
    total += std::popcount(word.bits);
  }
}

std::int64_t Presence::below(std::int64_t rank) const {
  const std::int64_t offset = std::clamp(rank, first_, end_) - first_;
  const Word& word = words_[offset / 64];
  return word.earlier + std::popcount(word.bits & ~(~std::uint64_t{0} >> offset % 64)) +
         std::max<std::int64_t>(0, rank - end_);
}

}  // namespace sluice::features::waiting_room
