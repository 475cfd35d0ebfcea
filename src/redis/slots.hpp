#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/redis/redis.hpp"

// What Redis Cluster says about where keys live, with no I/O. `asked` is the node that said it, whose host stands in
// for one that is left empty.
namespace sluice::redis {

inline constexpr int slot_count = 16384;

int slot_of(std::string_view key);

struct Redirection {
  bool permanent;  // MOVED rather than ASK
  int slot;
  HostPort to;
};
std::optional<Redirection> read_redirection(std::string_view error, const HostPort& asked);

struct SlotRange {
  int first;
  int last;
  HostPort primary;
};
// The reply to CLUSTER SLOTS. Ranges that make no sense are left out.
std::vector<SlotRange> read_slot_ranges(RedisValue reply, const HostPort& asked);

}  // namespace sluice::redis
