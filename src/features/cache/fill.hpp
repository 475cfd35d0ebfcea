#pragma once

#include "features/cache/lookup.hpp"
#include "features/cache/settings.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/handler.hpp"

namespace sluice::features::cache {

// Runs the content handler for the request that holds the fill lock, stores a cacheable reply, and answers the client.
Task<Verdict> fill(Exchange& exchange, const Handler& content, const Settings& settings, const LookupRequest& lookup,
                   const LookupResult& result);

}  // namespace sluice::features::cache
