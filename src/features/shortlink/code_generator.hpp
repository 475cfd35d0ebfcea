#pragma once

#include <deque>
#include <optional>

#include "features/shortlink/keys.hpp"
#include "features/shortlink/permutation.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::shortlink {

// One worker's generator of new codes, which draws numbers from a counter in Redis.
class CodeGenerator {
 public:
  CodeGenerator(Redis& redis, const Keys& keys) : redis_(redis), keys_(keys) {}

  // Returns a new code after skipping `skip` numbers, or nothing if Redis fails.
  Task<std::optional<std::string>> next(bool scrambled, std::int64_t skip);
  // Returns whether the counter has issued this code, scrambled or sequential. Returns nothing if Redis fails.
  Task<std::optional<bool>> has_issued(std::string_view code);

 private:
  struct Block {
    std::int64_t next;
    std::int64_t last;
  };

  Redis& redis_;
  const Keys& keys_;
  std::deque<Block> blocks_;
  std::string key_;
  std::optional<Permutation> permutation_;
};

}  // namespace sluice::features::shortlink
