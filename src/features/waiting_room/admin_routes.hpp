#pragma once

#include <vector>

#include "features/waiting_room/room.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::waiting_room {

// The rooms must outlive the routes.
std::vector<AdminRoute> room_routes(const Named<Room>& rooms);

}  // namespace sluice::features::waiting_room
