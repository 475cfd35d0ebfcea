#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/base/text.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::shortlink {

inline constexpr std::size_t longest_user_agent = 256;

struct Visit {
  // The stored form (format 1) has the fields in this order, separated by line feeds, which no header can contain.
  static Visit decode(std::string_view stored);

  std::int64_t time = 0;
  std::string_view address;
  std::string_view country;
  std::string_view referrer;  // Only the referrer's host is kept.
  std::string_view user_agent;
  std::string_view target;  // The target is counted but not stored, and is empty for a link that has only one.
};

// The name under which a target's clicks are counted.
std::string target_field(std::string_view url);

// Returns the host of a Referer header, in lower case and truncated to a fixed length.
std::string referrer_host(std::string_view referrer);

// One link's clicks that have not been written to Redis yet.
class ClickTally {
 public:
  void add_bot() { ++bots_; }
  // Counts a visit. The country, referrer and log entry are kept only if `detailed` is set.
  void add(const Visit& visit, bool detailed);

  std::size_t bytes() const { return bytes_; }
  std::int64_t clicks() const { return clicks_ + bots_; }
  // Appends the arguments that record_clicks.lua expects after the link's id.
  void append_to(RedisWords& arguments) const;

 private:
  void count(std::string_view prefix, std::string_view name);

  std::int64_t clicks_ = 0;
  std::int64_t bots_ = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> hours_;
  StringMap<std::int64_t> counts_;

  std::vector<std::string> visits_;  // The visits form a ring buffer.
  std::size_t oldest_visit_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace sluice::features::shortlink
