#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/redis/redis.hpp"

// Redis's protocol as bytes, with no I/O.
namespace sluice::redis {

void append_command(std::string& out, const RedisWords& words);

// hiredis's reader, with the bounds that it lacks.
class ReplyReader {
 public:
  static constexpr std::size_t most_bytes = 64 * 1024 * 1024;
  static constexpr std::size_t most_elements = 1024 * 1024;

  ReplyReader();
  ~ReplyReader();

  void feed(std::string_view bytes);
  // Absent until a reply is whole, and for good once there is a fault.
  std::optional<RedisResult> next();
  // Empty unless the bytes broke the protocol or a bound.
  const std::string& fault() const { return fault_; }
  bool holds_bytes() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
  std::string fault_;
};

}  // namespace sluice::redis
