#pragma once

#include "sluice/net/loop.hpp"

namespace sluice {

// For a descriptor that a library reads and writes itself. False if the deadline came first.
Task<bool> wait_until_ready(Loop& loop, int descriptor, bool for_writing, Instant deadline);

}  // namespace sluice
