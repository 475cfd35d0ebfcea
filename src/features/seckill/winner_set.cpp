#include "features/seckill/winner_set.hpp"

#include <algorithm>

#include <boost/endian/conversion.hpp>

#include "sluice/base/crypto.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::size_t tail_size = 16;

}  // namespace

std::uint32_t hash_of_user(std::string_view user) { return crc32(user); }

bool WinnerSet::may_include(std::string_view user) const {
  return std::ranges::binary_search(sorted, hash_of_user(user));
}

void WinnerSet::add(std::string_view bytes) {
  const auto known = static_cast<std::ptrdiff_t>(sorted.size());
  for (std::size_t at = 0; at + 4 <= bytes.size(); at += 4) {
    sorted.push_back(boost::endian::load_little_u32(reinterpret_cast<const unsigned char*>(bytes.data() + at)));
  }
  std::sort(sorted.begin() + known, sorted.end());
  std::inplace_merge(sorted.begin(), sorted.begin() + known, sorted.end());
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), tail_size));
  tail.erase(0, tail.size() - std::min(tail.size(), tail_size));
}

}  // namespace sluice::features::seckill
