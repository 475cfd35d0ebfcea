#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::rate_limit {

// Names the keys in which Redis notes one worker's latest durable batches, so that a batch whose reply was lost can be
// recovered. A key is used again once its batch's outcome is known, so there are only as many as batches in flight.
class Journal {
 public:
  class Entry {
   public:
    // `key` is any key of the batch.
    Entry(Journal& journal, const Redis& redis, std::string_view key);
    Entry(const Entry&) = delete;
    ~Entry() { lanes_[lane_] = false; }

    std::string redis_key;
    std::int64_t sequence;

   private:
    std::vector<bool>& lanes_;
    std::size_t lane_;
  };

 private:
  std::string sender_ = to_hex(random_bytes(8));
  std::int64_t last_sequence_ = 0;
  std::map<int, std::vector<bool>> lanes_in_use_;  // The map's key is the shard.
};

}  // namespace sluice::features::rate_limit
