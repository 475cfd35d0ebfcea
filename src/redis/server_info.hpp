#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sluice::redis {

// The fields that Sluice needs from a reply to INFO.
struct ServerInfo {
  static ServerInfo parse(std::string_view text);

  bool may_evict_anything() const { return eviction_policy.starts_with("allkeys-"); }
  bool may_evict_what_expires() const { return eviction_policy.starts_with("volatile-") && memory_limit > 0; }

  std::string run_id;
  bool is_replica = false;
  std::int64_t replicas = 0;  // Only replicas that are online and have reported recently are counted.
  std::string eviction_policy;
  std::uint64_t memory_limit = 0;
  bool is_full = false;
  bool lacks_append_only_file = false;
  bool cannot_write = false;
};

}  // namespace sluice::redis
