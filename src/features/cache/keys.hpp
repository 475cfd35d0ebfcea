#pragma once

#include <string>

#include "sluice/redis/redis.hpp"

namespace sluice::features::cache {

inline constexpr std::size_t longest_key = 16 * 1024;

// A key is stored under a name: the key itself, or if it may hold a secret, this mark and its digest.
inline constexpr std::string_view digest_mark = "#";
std::string digest_name(std::string_view key);
// From the text alone, so a template may know better.
bool needs_digest(std::string_view key);

// The names of the Redis keys (format 2). Entries are dealt into partitions, each under one hash tag and with its own
// share of the budget, so that one script can store an entry and evict others. Only a Cluster needs more than one.
class Keys {
 public:
  explicit Keys(const Redis& redis);

  std::size_t partitions() const { return partitions_; }
  std::string entry(std::string_view name) const;
  // The entry, and then its partition's order of use and sizes.
  RedisWords for_script(std::string_view name) const;
  // What the entries of one partition start with, if their names start so.
  std::string start_of_entries(std::size_t partition, std::string_view start) const;
  // The same three for an entry that a scan has found.
  RedisWords for_script(std::size_t partition, std::string_view entry) const;

 private:
  std::size_t partition_of(std::string_view name) const;
  std::string start_of(std::size_t partition) const;

  std::string prefix_;
  std::size_t partitions_;
};

}  // namespace sluice::features::cache
