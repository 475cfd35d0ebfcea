#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::features::waiting_room {

// A ticket's number is the order in which it was issued, and its rank is the order in which it is served. The two
// differ only for those who came before an opening. Every gateway makes the same shuffle from the same seed.
class Shuffle {
 public:
  Shuffle(std::int64_t first, std::int64_t end, std::string_view seed);

  const std::string& seed() const { return seed_; }
  bool covers(std::int64_t number) const { return number >= first_ && number - first_ < std::ssize(offsets_); }
  std::int64_t rank_of(std::int64_t number) const { return first_ + offsets_[number - first_]; }

 private:
  std::int64_t first_;
  std::string seed_;
  std::vector<std::uint32_t> offsets_;
};

// Which ranks belong to visitors who are still asking.
class Presence {
 public:
  Presence() = default;
  // `bits` is a Redis bitmap whose first bit is the rank `first`. Ranks from `end` on joined later, and are present.
  Presence(std::int64_t first, std::int64_t end, std::string_view bits);

  // Counts those who are present from `from` up to, but not including, `to`.
  std::int64_t count(std::int64_t from, std::int64_t to) const { return to > from ? below(to) - below(from) : 0; }

 private:
  struct Word {
    std::uint64_t bits;
    std::int64_t earlier;
  };

  std::int64_t below(std::int64_t rank) const;

  std::int64_t first_ = 0;
  std::int64_t end_ = 0;
  std::vector<Word> words_{{0, 0}};
};

}  // namespace sluice::features::waiting_room
