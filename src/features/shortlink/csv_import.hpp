#pragma once

#include "features/shortlink/link_location.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {

// Imports the CSV file in the request body, and streams a JSON result for each row. Throws BadInput if the request or
// the file's header is invalid.
Task<Verdict> import_links(const LinkLocation& location, AdminCall& call);

}  // namespace sluice::features::shortlink
