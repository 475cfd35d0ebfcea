#pragma once

#include <cstdint>

#include "features/seckill/sale_service.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::seckill {

inline constexpr std::int64_t largest_page = 1000;

// Responds with a page of a sale's orders as JSON, or with all of its orders as CSV.
Task<Verdict> list_orders(SaleService& service, AdminCall& call);

Task<Verdict> refund_order(SaleService& service, AdminCall& call);
Task<Verdict> confirm_order(SaleService& service, AdminCall& call);

}  // namespace sluice::features::seckill
