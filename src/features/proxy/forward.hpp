#pragma once

#include "features/proxy/heads.hpp"
#include "features/proxy/upstream.hpp"

namespace sluice::features::proxy {

// Sends the request to one of the pool's servers and streams the reply back.
Task<Verdict> forward(Exchange& exchange, const ProxySettings& settings, const Destination& destination,
                      UpstreamPool& pool);

}  // namespace sluice::features::proxy
