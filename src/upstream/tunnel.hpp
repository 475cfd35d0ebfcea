#pragma once

#include "sluice/pipeline/exchange.hpp"
#include "upstream/connection.hpp"

namespace sluice::upstream {

// Copies bytes both ways after a 101, until the upstream closes, either side fails, or neither side has sent anything
// for `idle_timeout`.
Task<> tunnel(Exchange& exchange, RawClient client, Connection& upstream, Duration idle_timeout);

}  // namespace sluice::upstream
