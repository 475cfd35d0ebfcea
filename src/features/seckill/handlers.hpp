#pragma once

#include "features/seckill/sale_service.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::seckill {

inline constexpr std::size_t longest_user = 256;
// This limit is far above a token's length, so that a wrong token gets bad_token rather than bad_request.
inline constexpr std::size_t longest_token = 1024;

// These functions create the content handlers of seckill_token, seckill_status, seckill_confirm and seckill_cancel.
RouteBuilder::HandlerPtr make_claim(const Directive& directive, PerWorker<SaleService> service, Loader& loader);
RouteBuilder::HandlerPtr make_status(const Directive& directive, PerWorker<SaleService> service, Loader& loader);
// The action is Action::confirm or Action::cancel.
RouteBuilder::HandlerPtr make_settlement(Action action, const Directive& directive, PerWorker<SaleService> service,
                                         Loader& loader);

}  // namespace sluice::features::seckill
