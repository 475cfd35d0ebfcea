#pragma once

#include <cstdint>
#include <string_view>

#include "features/waiting_room/settings.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::waiting_room {

// room.lua uses the same values.
enum class RoomPhase { open, not_open, paused, sold_out, ended };

std::string_view name_of(RoomPhase phase);

// What room.lua says about a room as a whole.
struct RoomState {
  static RoomState parse(RedisValue numbers);

  bool takes_newcomers() const { return phase != RoomPhase::sold_out && phase != RoomPhase::ended; }
  // How long the visitor at this position will probably wait.
  std::int64_t wait_seconds(std::int64_t position) const;
  std::int64_t seconds_to_opening() const;
  // When that visitor should ask again. `chance` is a random number from 0 to 1, which spreads the polls out.
  std::int64_t retry_seconds(std::int64_t position, Duration grace, double chance) const;

  RoomPhase phase = RoomPhase::not_open;
  std::int64_t now_us = 0;    // Unix time by Redis's clock
  std::int64_t opens_at = 0;  // This is in Unix seconds, and is 0 if it is not known.
  std::int64_t front = 0;     // Every lower rank has been let in or passed over.
  std::int64_t ranked = 0;    // Tickets from this number on have no rank until the opening.
  std::int64_t issued = 0;
  std::int64_t inside = 0;
  std::int64_t active = 0;
  AdmitRate admit;
  bool is_paused = false;       // The operator has paused the room itself.
  std::int64_t stay_ms = 0;     // Visitors keep a place for this long on average.
  std::int64_t remaining = -1;  // This is the sale's stock that is available or held, or -1 if there is no sale.
  std::int64_t admitted = 0;
};

}  // namespace sluice::features::waiting_room
