#pragma once

#include <deque>
#include <optional>

#include "features/shortlink/keys.hpp"
#include "features/shortlink/permutation.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::shortlink {

// One worker's supply of new codes, from the counter in Redis.
class CodeSource {
 public:
  CodeSource(Redis& redis, const Keys& keys) : redis_(redis), keys_(keys) {}

  // Absent if Redis fails. `skip` numbers are passed over first.
  Task<std::optional<std::string>> next(bool scrambled, std::int64_t skip);
  // Whether the counter has given this code, in either style. Absent if Redis failed.
  Task<std::optional<bool>> has_given(std::string_view code);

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
