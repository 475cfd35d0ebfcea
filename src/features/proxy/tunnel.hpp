#pragma once

#include "features/proxy/pool.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::proxy {

// After a 101: copies bytes both ways, until the upstream closes, either side fails, or neither has sent anything
// for `idle_timeout`.
Task<> tunnel(Exchange& exchange, RawClient client, UpstreamConnection& upstream, Duration idle_timeout);

}  // namespace sluice::features::proxy
