#pragma once

#include "features/cache/policy.hpp"
#include "features/cache/shelf.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {

// Makes a stored copy the request's reply.
using Answer = std::function<Verdict(const Copy&)>;

// Runs a route's content for the request that holds the lock, stores the reply if it may, and answers the request.
Task<Verdict> fill(Exchange& exchange, const Handler& content, const Policy& policy, const Query& query,
                   const Found& found, Answer answer);

}  // namespace sluice::features::cache
