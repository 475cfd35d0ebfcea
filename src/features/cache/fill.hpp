#pragma once

#include "features/cache/settings.hpp"
#include "features/cache/store.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {

// Makes a cached reply the request's response.
using ServeCached = std::function<Verdict(const CachedReply&)>;

// Runs the content handler for the request that holds the fill lock, stores a cacheable reply, and answers the client.
Task<Verdict> fill(Exchange& exchange, const Handler& content, const Settings& settings, const LookupRequest& lookup,
                   const LookupResult& result, ServeCached serve);

}  // namespace sluice::features::cache
