#include "features/rate_limit/journal.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace sluice::features::rate_limit {
namespace {

// Finds a hash tag that leads to a Cluster slot.
std::uint32_t tag_for(int slot, const Redis& redis) {
  constexpr std::size_t slots = 16384;
  static const std::vector<std::uint32_t> tags = [&redis] {
    std::vector<std::uint32_t> found(slots);
    for (std::uint32_t tag = 1, missing = slots; missing > 0; ++tag) {
      std::uint32_t& place = found[redis.shard_of(std::to_string(tag))];
      if (place != 0) continue;
      place = tag;
      --missing;
    }
    return found;
  }();
  return tags[slot];
}

}  // namespace

Journal::Entry::Entry(Journal& journal, const Redis& redis, std::string_view key)
    : sequence(++journal.last_sequence_),
      lanes_(journal.lanes_in_use_[redis.shard_of(key)]),
      lane_(std::find(lanes_.begin(), lanes_.end(), false) - lanes_.begin()) {
  if (lane_ == lanes_.size()) lanes_.push_back(false);
  lanes_[lane_] = true;
  const bool is_cluster = redis.shard_of("a") != redis.shard_of("b");
  redis_key = fmt::format("{}journal:1:{{{}}}:{}:{}", redis.prefix(),
                          is_cluster ? tag_for(redis.shard_of(key), redis) : 0, journal.sender_, lane_);
}

}  // namespace sluice::features::rate_limit
