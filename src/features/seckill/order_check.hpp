#pragma once

#include "features/seckill/handlers.hpp"

namespace sluice::features::seckill {

// Creates the access handler of seckill_check.
RouteBuilder::HandlerPtr make_check(const Directive& directive, PerWorker<SaleService> service, Duration order_timeout,
                                    Loader& loader);
// These give $seckill_quantity and $seckill_items, of the token that seckill_check accepted.
Value checked_quantity(Exchange& exchange);
Value checked_items(Exchange& exchange);

}  // namespace sluice::features::seckill
