#pragma once

#include "features/admin/fleet_reporter.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::admin {

std::vector<AdminRoute> fleet_routes(PerWorker<Redis> redis, const GatewayStatus& status, Traffic& traffic);

}  // namespace sluice::features::admin
