#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::features::seckill {

// Returns the hash that stands for a user in a sale's list of winners.
std::uint32_t hash_of_user(std::string_view user);

// A worker's copy of the hashes of the users who have won in one sale.
struct WinnerSet {
  // A hash collision can give a false positive, but a winner is never missed.
  bool may_include(std::string_view user) const;
  // Adds the next part of the list in Redis, which has four little-endian bytes for each win.
  void add(std::string_view bytes);
  std::size_t bytes() const { return sorted.size() * sizeof(std::uint32_t); }

  std::string epoch;  // The epoch changes when a sale is deleted and created again.
  std::string tail;   // Redis compares these last bytes to check that its list still starts with this copy.
  std::vector<std::uint32_t> sorted;
};

}  // namespace sluice::features::seckill
