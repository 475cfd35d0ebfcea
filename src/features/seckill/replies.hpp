#pragma once

#include "features/seckill/shop.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::seckill {

enum class Format {
  usual,
  resp,  // always 200, with resp_code, resp_msg and datas
};

Verdict refuse(const Error& refusal, const Standing& standing, Format format, Exchange& exchange);
Verdict reply(const Answer& answer, Format format, Exchange& exchange);
Verdict reply_with_status(const Standing& standing, Exchange& exchange);

}  // namespace sluice::features::seckill
