#pragma once

#include "features/waiting_room/room.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::waiting_room {

inline constexpr Error queue_is_full{503, "queue_full", "the queue is full"};

// Tells a visitor who is not let in how things stand, as JSON or as the room's page. Without a `refusal`, that is the
// visitor's position, unless the sale is over.
Verdict hold_back(const Room& room, const Visitor& visitor, const Error* refusal, Exchange& exchange);

}  // namespace sluice::features::waiting_room
