#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// Imports the CSV file in the request body, and streams a JSON result for each row. Throws BadInput if the request or
// the file's header is invalid.
Task<Verdict> import_links(const LinkLocation& location, Exchange& exchange);

}  // namespace sluice::features::shortlink
