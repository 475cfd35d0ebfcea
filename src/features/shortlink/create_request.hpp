#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// Handles a request to create one link or a batch. The request body must already be loaded. Only an
// operator's request may shadow a shared code, and only a visitor's takes its domain from the host.
Task<Verdict> handle_create(const LinkLocation& location, bool is_operator, Exchange& exchange);

// Returns $shortlink_count, the number of links that the request asks for.
Value count_of_links(Exchange& exchange);

}  // namespace sluice::features::shortlink
