#include "features/rate_limit/key_scan.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {

KeyScan::KeyScan(Redis& redis, std::string_view prefix, std::string_view position)
    : redis_(redis), pattern_(redis_pattern_for_prefix(prefix)), servers_(redis.routing_key_per_primary()) {
  if (position.empty()) return;
  const std::optional<std::size_t> server = parse_integer<std::size_t>(take_until(position, '-'));
  if (!server || !parse_integer<std::uint64_t>(position))
    throw BadInput{"cursor must be an earlier page's next_cursor"};
  server_ = *server;
  cursor_ = position;
}

Task<std::optional<std::vector<std::string>>> KeyScan::next(std::size_t most) {
  if (servers_.empty()) co_return std::nullopt;
  std::vector<std::string> keys;
  // SCAN cannot be told how many keys to return, so a step that finds too many is taken again, shorter.
  for (std::size_t count = 1024; !ended(); count /= 2) {
    const RedisWords scan{"SCAN", cursor_, "MATCH", pattern_, "COUNT", std::to_string(count)};
    const RedisResult page = co_await redis_.call(scan, servers_[server_]);
    if (!page.ok()) co_return std::nullopt;
    const RedisValue found = page.value()[1];
    if (found.size() > most && count > 1) continue;
    for (std::size_t i = 0; i < found.size(); ++i) keys.emplace_back(found[i].text());
    cursor_ = page.value()[0].text();
    if (cursor_ == "0") ++server_;
    break;
  }
  co_return keys;
}

}  // namespace sluice::features::rate_limit
