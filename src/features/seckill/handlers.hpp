#pragma once

#include "features/seckill/shop.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::seckill {

inline constexpr std::size_t longest_user = 256;
// Far above a token's length, so that a wrong one is a bad token rather than a bad request.
inline constexpr std::size_t longest_token = 1024;

RouteBuilder::HandlerPtr make_claim(const Directive& directive, PerWorker<Shop> shop, Loader& loader);
RouteBuilder::HandlerPtr make_status(const Directive& directive, PerWorker<Shop> shop, Loader& loader);
// The action is "confirm" or "cancel".
RouteBuilder::HandlerPtr make_settlement(std::string_view action, const Directive& directive, PerWorker<Shop> shop,
                                         Loader& loader);

}  // namespace sluice::features::seckill
