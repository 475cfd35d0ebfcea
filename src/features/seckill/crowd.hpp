#pragma once

#include <vector>

#include "features/seckill/books.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::seckill {

// Of a user, as the list of winners has it.
std::uint32_t hash_of_user(std::string_view user);

// Lets one worker answer for a sale that is not open. Anyone who may have won something is still sent to Redis, so that
// a retry gets its token.
class Crowd {
 public:
  struct Winners {
    bool may_include(std::string_view user) const;
    void add(std::string_view bytes);
    std::size_t bytes() const { return sorted.size() * sizeof(std::uint32_t); }

    std::string epoch;
    std::string tail;  // by which Redis sees whether its list still starts with this one
    std::vector<std::uint32_t> sorted;
  };
  struct Closed {
    Standing standing;
    Instant seen;
    std::shared_ptr<const Winners> winners;
  };
  static constexpr std::size_t most_bytes = 64 * 1024 * 1024;

  Crowd(Loop& loop, Books& books) : loop_(loop), books_(books) {}

  // Valid until the caller next waits.
  const Closed* recall(std::string_view sale);
  void notice(const std::string& sale, const Standing& standing);

 private:
  Task<> learn(std::string sale);

  Loop& loop_;
  Books& books_;
  LruCache<std::shared_ptr<Winners>> winners_{most_bytes};
  StringMap<Task<>> learning_;
};

}  // namespace sluice::features::seckill
