#pragma once

#include "features/rate_limit/zone_storage.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {

// Answers GET usage/ZONE from the zone's history. Throws BadInput.
Task<Verdict> report_usage(const ZoneStorage& storage, Exchange& exchange);

}  // namespace sluice::features::rate_limit
