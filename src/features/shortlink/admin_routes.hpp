#pragma once

#include <functional>

#include "features/shortlink/link_location.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {

// Returns the admin API's routes for links. `location_for` returns null if no location has a shortlink_ directive.
std::vector<AdminRoute> link_routes(const std::function<const LinkLocation*(const Exchange&)>& location_for);

}  // namespace sluice::features::shortlink
