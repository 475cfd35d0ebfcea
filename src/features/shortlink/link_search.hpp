#pragma once

#include "features/shortlink/link_location.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {

// Responds with a page of the links that the query asks for, the newest first. Throws BadInput.
Task<Verdict> list_links(const LinkLocation& location, AdminCall& call);

}  // namespace sluice::features::shortlink
