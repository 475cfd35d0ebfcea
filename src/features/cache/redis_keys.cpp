#include "features/cache/redis_keys.hpp"

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::size_t partitions_on_cluster = 16;

}  // namespace

std::string short_digest(std::string_view text) { return to_hex(sha256(text).substr(0, 16)); }

std::string variant_name(std::string_view scope, std::string_view vary, std::string_view variant) {
  return short_digest(fmt::format("{} {}{}\n{}", scope.size(), scope, vary, variant));
}

std::string lock_slot(const LookupRequest& lookup) {
  return std::to_string(static_cast<int>(lookup.required_sharing)) +
         variant_name(lookup.scope, lookup.vary, lookup.variant);
}

RedisKeys::RedisKeys(const Redis& redis)
    : prefix_(redis.prefix() + "cache:2:"),
      partitions_(redis.shard_of("a") == redis.shard_of("b") ? 1 : partitions_on_cluster) {}

std::size_t RedisKeys::partition_of(std::string_view name) const {
  return partitions_ == 1 ? 0 : crc32(name) % partitions_;
}

std::string RedisKeys::start_of(std::size_t partition) const {
  return prefix_ + "{pages-" + std::to_string(partition) + "}:";
}

std::string RedisKeys::start_of_entries(std::size_t partition, std::string_view start) const {
  return start_of(partition).append("e:").append(start);
}

std::string RedisKeys::entry(std::string_view name) const { return start_of_entries(partition_of(name), name); }

RedisWords RedisKeys::for_script(std::string_view name) const { return for_script(partition_of(name), entry(name)); }

RedisWords RedisKeys::for_script(std::size_t partition, std::string_view entry) const {
  const std::string start = start_of(partition);
  return {entry, start + "used", start + "sizes"};
}

}  // namespace sluice::features::cache
