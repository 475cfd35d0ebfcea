#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/redis/redis.hpp"

// This file encodes and decodes the Redis protocol (RESP), with no I/O.
namespace sluice::redis {

void append_command(std::string& out, const RedisWords& words);

// Wraps the hiredis reader, and adds limits on the size of a reply.
class ReplyReader {
 public:
  static constexpr std::size_t most_bytes = 64 * 1024 * 1024;
  static constexpr std::size_t most_elements = 1024 * 1024;

  ReplyReader();
  ~ReplyReader();

  void feed(std::string_view bytes);
  // Returns the next complete reply. Returns nothing if more bytes are needed, and always after a fault.
  std::optional<RedisResult> next();
  // Returns an error message if the input broke the protocol or a limit, and otherwise an empty string.
  const std::string& fault() const { return fault_; }
  bool holds_bytes() const;

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
  std::string fault_;
};

}  // namespace sluice::redis
