#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// Handles a request to create one link or a batch. The request body must already be loaded. `usual_domain` is for
// a link that names none.
Task<Verdict> handle_create(const LinkLocation& location, std::string_view usual_domain, Exchange& exchange);

// Returns $shortlink_count, the number of links that the request asks for.
Value count_of_links(Exchange& exchange);

}  // namespace sluice::features::shortlink
