#pragma once

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// Streams every link as CSV, the newest first.
Task<Verdict> export_links(const LinkLocation& location, Exchange& exchange);

}  // namespace sluice::features::shortlink
