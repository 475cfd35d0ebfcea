#pragma once

#include "sluice/net/loop.hpp"

namespace sluice {

// Waits on a descriptor that a library reads and writes itself. Returns false if the deadline passes first.
Task<bool> wait_until_ready(Loop& loop, int descriptor, bool for_writing, Instant deadline);

}  // namespace sluice
