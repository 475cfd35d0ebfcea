#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/redis/redis.hpp"

// This file computes Cluster slots and parses Cluster's routing replies, with no I/O. `asked` is the node that replied;
// its host is used where the reply leaves a host empty.
namespace sluice::redis {

inline constexpr int slot_count = 16384;

int slot_of(std::string_view key);

struct Redirection {
  bool permanent;  // This is true for MOVED and false for ASK.
  int slot;
  HostPort to;
};
std::optional<Redirection> read_redirection(std::string_view error, const HostPort& asked);

struct SlotRange {
  int first;
  int last;
  HostPort primary;
};
// Parses the reply to CLUSTER SLOTS, and skips invalid ranges.
std::vector<SlotRange> read_slot_ranges(RedisValue reply, const HostPort& asked);

}  // namespace sluice::redis
