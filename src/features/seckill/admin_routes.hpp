#pragma once

#include "features/seckill/shop.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::seckill {

// `shop_for` gives null if no location has a seckill_ directive.
std::vector<AdminRoute> sale_routes(const std::function<Shop*(const Exchange&)>& shop_for);

}  // namespace sluice::features::seckill
