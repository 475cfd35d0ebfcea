#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "features/rate_limit/claim.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::rate_limit {

using Claims = std::span<Claim* const>;

// The keys and arguments of one call of limits.lua, with no I/O. Identical takes become one "grant up to n".
class Batch {
 public:
  // Where one caller's answer will be.
  struct Place {
    std::size_t first_claim = 0;
    std::int64_t rank = 0;  // among identical takes
  };

  static const RedisScript& script();

  Place add(Action action, Claims claims);
  bool full() const { return keys_.size() >= most_claims; }

  const RedisWords& keys() const { return keys_; }
  std::string argument() const;
  std::size_t reply_size() const { return keys_.size() * reply_bytes_per_claim; }

  static void read(std::string_view reply, Place place, Claims claims);

 private:
  // Bounds how long one call keeps Redis busy.
  static constexpr std::size_t most_claims = 128;
  static constexpr std::size_t numbers_per_claim = 6;
  static constexpr std::size_t reply_bytes_per_claim = numbers_per_claim * sizeof(double);

  struct Entry {
    Action action;
    std::size_t first_claim;
    std::size_t claims;
    std::size_t text_start;
    std::size_t text_size = 0;
    std::int64_t requests = 0;
  };

  std::string_view text_of(const Entry& entry) const;
  bool are_one_take(const Entry& earlier, const Entry& entry, Claims claims) const;

  RedisWords keys_;
  std::string claims_text_;
  std::vector<Entry> entries_;
  // A collision only costs an entry of its own.
  std::array<std::uint8_t, 256> latest_by_hash_{};
};

}  // namespace sluice::features::rate_limit
