#include "features/waiting_room/room_state.hpp"

#include <algorithm>
#include <cmath>

namespace sluice::features::waiting_room {

std::string_view name_of(RoomPhase phase) {
  constexpr std::string_view names[] = {"open", "not_open", "paused", "sold_out", "ended"};
  return names[static_cast<int>(phase)];
}

RoomState RoomState::parse(RedisValue numbers) {
  const auto at = [numbers](std::size_t index) { return numbers[index].integer(); };
  return {static_cast<RoomPhase>(at(0)),
          at(1),
          at(2),
          at(3),
          at(4),
          at(5),
          at(6),
          at(7),
          {at(8), at(9)},
          at(10) == 1,
          at(11),
          at(12),
          at(13)};
}

std::int64_t RoomState::seconds_to_opening() const {
  return phase == RoomPhase::not_open ? std::max<std::int64_t>(0, opens_at - now_us / 1'000'000) : 0;
}

// By Little's law, places come free at the number of places over the average stay. With a sale, the stock may keep some
// places empty.
std::int64_t RoomState::wait_seconds(std::int64_t position) const {
  const std::int64_t places = remaining >= 0 && phase == RoomPhase::open ? std::min(active, inside) : active;
  const std::int64_t ahead = std::max<std::int64_t>(0, position - std::max<std::int64_t>(0, places - inside));
  const std::int64_t for_places_ms = ahead * stay_ms / std::max<std::int64_t>(1, places);
  const std::int64_t for_rate_ms = admit.count > 0 ? position * admit.window_ms / admit.count : 0;
  return seconds_to_opening() + std::max<std::int64_t>(1, (std::max(for_places_ms, for_rate_ms) + 999) / 1000);
}

// A visitor who asks three times in each `grace` is not passed over if one poll is lost.
std::int64_t RoomState::retry_seconds(std::int64_t position, Duration grace, double chance) const {
  const double longest = static_cast<double>(grace.count()) / 3000;
  const double turnovers = static_cast<double>(position) / static_cast<double>(std::max<std::int64_t>(1, active));
  double seconds = std::min(1 + 3 * std::sqrt(turnovers), 1 + static_cast<double>(wait_seconds(position)) / 2);
  if (!takes_newcomers()) seconds = longest;
  if (phase == RoomPhase::not_open && opens_at > 0)
    seconds = std::max(seconds, static_cast<double>(seconds_to_opening()) / 2);
  return std::max<std::int64_t>(1, std::llround(std::min(seconds, longest) * (0.6 + 0.4 * chance)));
}

}  // namespace sluice::features::waiting_room
