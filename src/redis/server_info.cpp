#include "redis/server_info.hpp"

#include "sluice/base/text.hpp"

namespace sluice::redis {
namespace {

// Parses a line such as "ip=10.0.0.6,port=6379,state=online,offset=14,lag=0". A replica reports once a second.
bool is_live_replica(std::string_view line) {
  constexpr std::int64_t most_seconds_of_silence = 2;
  bool is_online = false;
  std::int64_t silence = 0;
  while (!line.empty()) {
    std::string_view value = take_until(line, ',');
    const std::string_view name = take_until(value, '=');
    if (name == "state") is_online = value == "online";
    if (name == "lag") silence = parse_integer(value).value_or(0);
  }
  return is_online && silence <= most_seconds_of_silence;
}

}  // namespace

ServerInfo ServerInfo::parse(std::string_view text) {
  ServerInfo info;
  std::uint64_t used = 0;
  std::uint64_t not_counted = 0;
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::string_view name = take_until(line, ':');
    const auto number = [line] { return parse_integer<std::uint64_t>(line).value_or(0); };
    if (name == "run_id") info.run_id = line;
    if (name == "role") info.is_replica = line != "master";
    if (name.starts_with("slave") && parse_integer(name.substr(5)) && is_live_replica(line)) ++info.replicas;
    if (name == "maxmemory_policy") info.eviction_policy = line;
    if (name == "maxmemory") info.memory_limit = number();
    if (name == "used_memory") used = number();
    if (name == "mem_not_counted_for_evict") not_counted = number();
    if (name == "aof_enabled") info.lacks_append_only_file = line == "0";
    if (name == "aof_last_write_status") info.cannot_write = line != "ok";
  }
  // A Redis that refuses writes hovers just under its limit, as its clients' buffers come and go.
  const std::uint64_t nearly_all = info.memory_limit - info.memory_limit / 50;
  info.is_full = info.eviction_policy == "noeviction" && info.memory_limit > 0 && used > nearly_all + not_counted;
  return info;
}

}  // namespace sluice::redis
