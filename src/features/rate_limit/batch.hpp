#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "features/rate_limit/check.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::rate_limit {

using Checks = std::span<Check* const>;

// Whether the action must reach Redis sooner or later. A take need not, because the gateway can decide without it.
inline bool is_durable_change(Action action, const Check& check) {
  return check.is_durable() && (action == Action::add || action == Action::refund || action >= Action::settle);
}

// Encodes one call of batch.lua and decodes its reply, with no I/O. Identical takes are merged into one action that
// grants up to n requests.
class Batch {
 public:
  // The position of one caller's result in the reply.
  struct Position {
    std::size_t first_check = 0;
    std::int64_t rank = 0;  // This many identical takes came before the caller's.
  };

  explicit Batch(std::int64_t now_ms) : now_ms_(now_ms) {}

  static const RedisScript& script();

  Position add(Action action, Checks checks);
  bool full() const { return checks_ >= most_checks; }
  bool has_durable_takes() const { return has_durable_takes_; }
  bool has_durable_changes() const { return has_durable_changes_; }
  // A batch with anything durable in it must be sealed before it is sent. batch.lua describes the journal.
  void seal(std::string_view journal_key, std::int64_t sequence);

  const RedisWords& keys() const { return keys_; }
  std::string argument(bool recovers = false) const;
  std::size_t reply_size() const { return checks_ * reply_bytes_per_check; }

  static void read(std::string_view reply, Position position, Checks checks);

 private:
  // This limit bounds how long one script call keeps Redis busy.
  static constexpr std::size_t most_checks = 128;
  static constexpr std::size_t numbers_per_check = 6;
  static constexpr std::size_t reply_bytes_per_check = numbers_per_check * sizeof(double);

  struct Entry {
    Action action;
    std::size_t first_check;
    std::size_t checks;
    std::size_t text_start;
    std::size_t text_size = 0;
    std::int64_t requests = 0;
  };

  std::string_view text_of(const Entry& entry) const;
  bool can_merge(const Entry& earlier, const Entry& entry, Checks checks) const;

  std::int64_t now_ms_;
  std::int64_t sequence_ = 0;
  std::size_t checks_ = 0;
  bool has_durable_takes_ = false;
  bool has_durable_changes_ = false;
  RedisWords keys_;
  RedisWords history_keys_;
  std::string checks_text_;
  std::vector<Entry> entries_;
  // Finds an earlier identical take by its hash. A collision is harmless: the take is just not merged.
  std::array<std::uint8_t, 256> latest_by_hash_{};
};

}  // namespace sluice::features::rate_limit
