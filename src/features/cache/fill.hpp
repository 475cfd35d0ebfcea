#pragma once

#include "features/cache/policy.hpp"
#include "features/cache/shelf.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {

// Runs a route's content for the request that holds the lock, and stores the reply if it may. Gives the copy to answer
// with, or else a verdict on a reply that has been sent or is ready to be.
struct Filled {
  Verdict verdict = Verdict::respond;
  Copy copy;
};
// Has the last word on whether a whole reply is stored.
using Approval = std::function<bool(const Copy&)>;

Task<Filled> fill(Exchange& exchange, const Handler& content, const Policy& policy, const Query& query,
                  const Found& found, const Approval& approves);

}  // namespace sluice::features::cache
