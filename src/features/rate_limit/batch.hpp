#pragma once

#include <span>
#include <string>
#include <vector>

#include "features/rate_limit/claim.hpp"
#include "sluice/redis.hpp"
#include "sluice/text.hpp"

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
  std::size_t reply_size() const { return keys_.size() * numbers_per_claim; }

  static void read(std::span<const std::int64_t> reply, Place place, Claims claims);

 private:
  // Bounds how long one call keeps Redis busy.
  static constexpr std::size_t most_claims = 128;
  static constexpr std::size_t numbers_per_claim = 6;

  struct Entry {
    Action action;
    std::size_t first_claim;
    std::size_t claims;
    std::size_t text_end;
    std::int64_t requests = 0;
  };

  RedisWords keys_;
  std::string claims_text_;
  std::vector<Entry> entries_;
  StringMap<std::size_t> takes_;  // by their text and keys
};

}  // namespace sluice::features::rate_limit
