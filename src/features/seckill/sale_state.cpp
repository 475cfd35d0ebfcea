#include "features/seckill/sale_state.hpp"

#include <algorithm>

namespace sluice::features::seckill {
namespace {

SalePhase parse_phase(std::string_view name) {
  using enum SalePhase;
  for (const SalePhase phase : {open, not_started, paused, ended, all_held, sold_out}) {
    if (name == name_of(phase)) return phase;
  }
  return not_found;
}

}  // namespace

SaleState SaleState::parse(RedisValue value) {
  const auto at = [value](std::size_t index) { return value[index].integer(); };
  const SalePhase phase = parse_phase(value[0].text());
  const std::string_view items = value[19].text();
  return {phase,
          at(1),
          at(2) == 1,
          at(3),
          at(4),
          at(5),
          at(6),
          at(7),
          at(8),
          at(9),
          at(10),
          at(11) == 1,
          at(12),
          at(13) == 1,
          at(14),
          at(17),
          items.empty() ? nullptr : std::make_shared<const std::string>(items)};
}

Duration SaleState::valid_for() const {
  Duration left = next_expiry > 0 ? Duration{std::max<std::int64_t>(next_expiry - now, 0)} : forever;
  for (const std::int64_t time : {starts_at * 1000, ends_at * 1000}) {
    if (time > now) left = std::min(left, Duration{time - now});
  }
  return left;
}

}  // namespace sluice::features::seckill
