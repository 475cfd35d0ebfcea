#pragma once

#include <memory>
#include <optional>

#include "features/waiting_room/page.hpp"
#include "features/waiting_room/room_client.hpp"
#include "sluice/pipeline/limit_zones.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::waiting_room {

// One `waiting_room_zone`.
struct Room {
  // Throws ConfigError.
  Room(const Directive& directive, Loader& loader);

  const Directive* source;
  RoomSettings settings;
  std::string cookie_name;
  std::optional<Template> key;
  std::optional<Argument> join_zone;
  bool allows_on_error = false;
  Page page;
  PerWorker<RoomClient> client;
  const LimitZones* limits;

  std::shared_ptr<Counter> joins;
  std::shared_ptr<Counter> passed;
  std::shared_ptr<Counter> held_back;
};

}  // namespace sluice::features::waiting_room
