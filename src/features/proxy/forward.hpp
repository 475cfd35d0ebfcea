#pragma once

#include "features/proxy/heads.hpp"
#include "features/proxy/pool.hpp"

namespace sluice::features::proxy {

// Tries the upstream's servers until one answers, and relays its reply. `hash_key` is the upstream's, if it has one.
Task<Verdict> forward(Exchange& exchange, const ProxySettings& settings, const Destination& destination,
                      UpstreamPool& pool, const Template& hash_key);

}  // namespace sluice::features::proxy
