#pragma once

#include "sluice/pipeline/exchange.hpp"
#include "upstream/connection.hpp"

namespace sluice::upstream {

// After a 101: copies bytes both ways, until the upstream closes, either side fails, or neither has sent anything
// for `idle_timeout`.
Task<> tunnel(Exchange& exchange, RawClient client, Connection& upstream, Duration idle_timeout);

}  // namespace sluice::upstream
