#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// Handles a request to create one link or a batch. The request body must already be loaded.
Task<Verdict> handle_create(const LinkLocation& location, Exchange& exchange);

// Returns $shortlink_count, the number of links that the request asks for.
Value count_of_links(Exchange& exchange);

}  // namespace sluice::features::shortlink
