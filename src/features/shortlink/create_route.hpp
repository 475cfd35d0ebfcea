#pragma once

#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

// Answers a request, read whole, for one link or a batch.
Task<Verdict> answer_create(const Site& site, Exchange& exchange);

// $shortlink_count
Value count_of_links(Exchange& exchange);

}  // namespace sluice::features::shortlink
