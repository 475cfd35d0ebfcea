#pragma once

#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

// Both stream. The import throws BadInput for a file that it cannot start on.
Task<Verdict> import_links(const Site& site, Exchange& exchange);
Task<Verdict> export_links(const Site& site, Exchange& exchange);

}  // namespace sluice::features::shortlink
