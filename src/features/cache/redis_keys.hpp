#pragma once

#include <string>

#include "features/cache/key_names.hpp"
#include "features/cache/lookup.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::cache {

// These make the SCOPE, VARIANT and SLOT in the field names of a key's hash, which lookup_and_lock.lua lists.
std::string short_digest(std::string_view text);
std::string variant_name(std::string_view scope, std::string_view vary, std::string_view variant);
std::string lock_slot(const LookupRequest& lookup);

// Builds the names of the Redis keys (format 2). Entries are divided among partitions. Each partition has one hash tag
// and its own share of the size limit, so that one script can store an entry and evict others. Only Redis Cluster needs
// more than one partition.
class RedisKeys {
 public:
  explicit RedisKeys(const Redis& redis);

  std::size_t partitions() const { return partitions_; }
  std::string entry(std::string_view name) const;
  // The KEYS of a script: the entry, its partition's LRU set and its partition's hash of sizes.
  RedisWords for_script(std::string_view name) const;
  // The prefix of the Redis keys of a partition's entries whose names begin with `start`.
  std::string start_of_entries(std::size_t partition, std::string_view start) const;
  // The KEYS of a script, for an entry's Redis key that SCAN has returned.
  RedisWords for_script(std::size_t partition, std::string_view entry) const;

 private:
  std::size_t partition_of(std::string_view name) const;
  std::string start_of(std::size_t partition) const;

  std::string prefix_;
  std::size_t partitions_;
};

}  // namespace sluice::features::cache
