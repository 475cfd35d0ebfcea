#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sluice/base/task.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::rate_limit {

// Goes through the Redis keys that have a prefix, on every primary, in no particular order.
class KeyScan {
 public:
  // `position` is empty, or comes from an earlier scan. Throws BadInput if it is neither.
  KeyScan(Redis& redis, std::string_view prefix, std::string_view position);

  // Takes one step, which finds about `most` keys at most, and may find none. The result is absent if Redis failed.
  Task<std::optional<std::vector<std::string>>> next(std::size_t most);
  bool ended() const { return !servers_.empty() && server_ >= servers_.size(); }
  std::string position() const { return std::to_string(server_) + '-' + cursor_; }

 private:
  Redis& redis_;
  std::string pattern_;
  std::vector<std::string> servers_;
  std::size_t server_ = 0;
  std::string cursor_ = "0";
};

}  // namespace sluice::features::rate_limit
