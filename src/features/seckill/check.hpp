#pragma once

#include "features/seckill/handlers.hpp"

namespace sluice::features::seckill {

RouteBuilder::HandlerPtr make_check(const Directive& directive, PerWorker<Shop> shop, Duration order_timeout,
                                    Loader& loader);
// Of the token that seckill_check let through.
Value checked_quantity(Exchange& exchange);

}  // namespace sluice::features::seckill
