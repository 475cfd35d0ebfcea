#pragma once

#include "sluice/pipeline/exchange.hpp"
#include "sluice/upstream/upstreams.hpp"
#include "upstream/catalog.hpp"
#include "upstream/pool.hpp"

namespace sluice::upstream {

// What every attempt at one request has in common.
struct Forwarding {
  Exchange& exchange;
  const Destination& destination;
  const Protocol& protocol;
  const Settings& settings;
  Pool& pool;
};

// Tries the group's servers until one answers, and relays its reply. Only the hash and the balancer of `block` are
// used.
Task<Verdict> forward(Forwarding request, const ConfiguredGroup& block);

}  // namespace sluice::upstream
