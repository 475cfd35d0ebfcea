#pragma once

#include <functional>

#include "features/shortlink/site.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {

// `site_for` gives null if no location has to do with links.
std::vector<AdminRoute> link_routes(const std::function<const Site*(const Exchange&)>& site_for);

}  // namespace sluice::features::shortlink
