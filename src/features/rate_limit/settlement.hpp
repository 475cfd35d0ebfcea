#pragma once

#include <cstdint>

#include "features/rate_limit/charge.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {

class Decision;

// Has the decision's charges settled when the request ends, unless it has refused the request by then.
void settle_at_end(const Decision& decision, Exchange& exchange);

// The real cost of a request that has ended, by its zone's `settle=`.
std::int64_t real_cost(const Charge& charge, Exchange& exchange);

// Corrects a charge that has passed to its real cost, and sees to it that the count and the history in Redis come to
// hold that, whatever became of the take. It does not wait, and only the first call for a charge counts.
void settle(Charge& charge, std::int64_t cost, Exchange& exchange);

// Settles the request's latest open charge in the zone. Gives false if there is none.
bool settle_open_charge(const Zone& zone, std::int64_t cost, Exchange& exchange);

}  // namespace sluice::features::rate_limit
