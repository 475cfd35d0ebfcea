#include "features/shortlink/code_generator.hpp"

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

// Scrambled codes show no gaps, so a worker reserves many at once.
constexpr std::int64_t block_size = 1024;

const RedisScript& reserve_codes_script() {
  static const RedisScript script{
#include "features/shortlink/reserve_codes.lua.inc"
  };
  return script;
}

}  // namespace

Task<std::optional<std::string>> CodeGenerator::next(bool scrambled, std::int64_t skip) {
  if (skip > 0) blocks_.clear();
  if (!scrambled || blocks_.empty()) {
    const std::int64_t count = scrambled ? block_size : 1;
    RedisWords keys;
    keys.add(keys_.codes());
    RedisWords arguments;
    arguments.add(count + skip).add(random_bytes(32));
    const RedisResult result = co_await redis_.run(reserve_codes_script(), keys, arguments);
    if (!result.ok()) co_return std::nullopt;
    const std::int64_t last = result.value()[0].integer();
    if (!scrambled) co_return sequential_code(last);
    if (key_ != result.value()[1].text()) permutation_.emplace(key_ = result.value()[1].text());
    blocks_.push_back({last - count + 1, last});
  }
  const std::int64_t number = blocks_.front().next++;
  if (number == blocks_.front().last) blocks_.pop_front();
  co_return permutation_->code(number);
}

Task<std::optional<bool>> CodeGenerator::has_issued(std::string_view code) {
  const RedisWords command{"HMGET", keys_.codes(), "counter", "key"};
  const RedisResult result = co_await redis_.call(command, command[1]);
  if (!result.ok()) co_return std::nullopt;
  const std::uint64_t last = parse_integer<std::uint64_t>(result.value()[0].text()).value_or(0);
  const auto is_issued = [last](std::optional<std::uint64_t> number) { return number && *number <= last; };
  co_return is_issued(sequential_number(code)) || is_issued(Permutation{result.value()[1].text()}.number(code));
}

}  // namespace sluice::features::shortlink
