#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/base/text.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::shortlink {

struct Visit {
  // As it is stored (format 1): the fields in this order, parted by line feeds, which no header can hold.
  static Visit decode(std::string_view stored);

  std::int64_t time = 0;
  std::string_view address;
  std::string_view country;
  std::string_view referrer;  // its host
  std::string_view user_agent;
};

// The host of a Referer, in lower case and of bounded length.
std::string referrer_host(std::string_view referrer);

// One link's clicks that have not been written yet, with no I/O.
class Tally {
 public:
  void add_bot() { ++bots_; }
  // Without `detailed`, it is counted but takes no more memory.
  void add(const Visit& visit, bool detailed);

  std::size_t bytes() const { return bytes_; }
  std::int64_t clicks() const { return clicks_ + bots_; }
  // As record.lua reads it, after the link's id.
  void append_to(RedisWords& arguments) const;

 private:
  void count(std::string_view kind, std::string_view name);

  std::int64_t clicks_ = 0;
  std::int64_t bots_ = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> hours_;
  StringMap<std::int64_t> counts_;
  std::vector<std::string> visits_;  // a ring
  std::size_t oldest_visit_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace sluice::features::shortlink
