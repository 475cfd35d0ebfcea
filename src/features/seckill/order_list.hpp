#pragma once

#include "features/seckill/shop.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::seckill {

inline constexpr std::int64_t largest_page = 1000;

// A page of a sale's orders as JSON, or all of them as CSV.
Task<Verdict> list_orders(Shop& shop, AdminCall& call);

}  // namespace sluice::features::seckill
