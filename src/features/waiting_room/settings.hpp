#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/base/clock.hpp"
#include "sluice/config/directive.hpp"

namespace sluice::features::waiting_room {

inline constexpr std::int64_t most_active = 500'000;

// A gateway trusts its copy of a room for this long. A place changes hands only after the same time, so no two gateways
// can each think that a different visitor has it.
inline constexpr Duration view_lifetime{300};

// The most visitors who may be let in during any span of one length.
struct AdmitRate {
  // Reads "100/1m" or "5/s". Throws ConfigError.
  static AdmitRate of(const Argument& text);
  std::string text() const;

  std::int64_t count = 0;  // There is no limit if this is 0.
  std::int64_t window_ms = 0;
};

// The options of a `waiting_room_zone` that Redis and the workers need. They hold nothing of the configuration.
struct RoomSettings {
  RoomSettings() = default;
  // Throws ConfigError.
  RoomSettings(const Argument& room_name, const Options& options);

  // Two settings have the same text only if they are equal.
  std::string text() const;
  // A visitor's activity is reported to Redis at most this often.
  Duration report_interval() const { return session / 20; }

  std::string name;
  std::string sale;
  std::int64_t active = 0;
  AdmitRate admit;
  Duration session{600'000};
  Duration grace{60'000};
  Duration claim_within{1'800'000};
  std::int64_t opens_at = 0;  // Unix seconds
  std::int64_t max_waiting = 10'000'000;
};

}  // namespace sluice::features::waiting_room
