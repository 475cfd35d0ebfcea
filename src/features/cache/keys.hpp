#pragma once

#include "sluice/redis.hpp"
#include "sluice/text.hpp"

namespace sluice::features::cache {

inline constexpr std::size_t longest_key = 16 * 1024;

// Braces would choose the slot. Backslashes and wildcards would have to be escaped in a purge's pattern.
inline std::string redis_key(const Redis& redis, std::string_view key) {
  static constexpr ByteSet unsafe = ByteSet{}.with("{}%\\*?[]");
  std::string name = redis.prefix() + "cache:1:";
  append_percent_encoded(name, key, unsafe);
  return name;
}

}  // namespace sluice::features::cache
