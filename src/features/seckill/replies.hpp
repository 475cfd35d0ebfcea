#pragma once

#include "features/seckill/sale_request.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::seckill {

enum class Format {
  json,
  resp,  // The status is always 200, and the body has resp_code, resp_msg and datas.
};

Verdict refuse(const Error& refusal, const SaleState& state, Format format, Exchange& exchange);
Verdict reply(const SaleResult& result, Format format, Exchange& exchange);
Verdict reply_with_status(const SaleState& state, Exchange& exchange);

}  // namespace sluice::features::seckill
