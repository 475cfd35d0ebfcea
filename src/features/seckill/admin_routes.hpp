#pragma once

#include "features/seckill/sale_service.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::seckill {

// Returns the admin API's routes for sales. `service_for` returns null if no location has a seckill_ directive.
std::vector<AdminRoute> sale_routes(const std::function<SaleService*(const Exchange&)>& service_for);

}  // namespace sluice::features::seckill
