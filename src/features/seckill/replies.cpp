#include "features/seckill/replies.hpp"

#include <fmt/compile.h>

#include "features/seckill/refusals.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::string_view json_type = "application/json";

std::string_view state_name(char state) {
  switch (state) {
    case 'c': return "confirmed";
    case 'e': return "expired";
    case 'x': return "cancelled";
    default: return "held";
  }
}

std::string time_or_null(std::int64_t seconds) { return seconds == 0 ? "null" : std::to_string(seconds); }

std::string_view token_of(const Answer& answer) { return {answer.token->data(), answer.token->size()}; }

std::string_view describe(const Answer& answer, Arena& arena) {
  const std::string_view state = state_name(answer.state);
  return arena.join({R"({"token":")", token_of(answer), R"(","state":")", state, R"(","quantity":)",
                     arena.keep_integer(answer.quantity), R"(,"expires_at":)",
                     state == "held" ? arena.keep_integer(answer.expires_at) : "null", R"(,"remaining":)",
                     arena.keep_integer(answer.remaining), "}"});
}

// Clients of that format match on these texts.
std::string_view resp_message(const Error& refusal) {
  if (refusal.label == "already_claimed") return "已经排队过了";
  if (refusal.label == "sale_not_found") return "秒杀商品没有找到";
  if (refusal.label == "not_started" || refusal.label == "paused") return "秒杀还未启动";
  if (refusal.status == 410) return "库存不足，稍后再来";
  return refusal.status < 500 ? "操作失败" : "排队失败，未知错误";
}

Verdict respond_resp(std::string_view code, std::string_view message, std::string_view data, std::string_view more,
                     Exchange& exchange) {
  return exchange.respond(
      200,
      exchange.arena.join({R"({"resp_code":)", code, R"(,"resp_msg":")", message, R"(","datas":)", data, more, "}\n"}),
      json_type);
}

}  // namespace

Verdict refuse(const Error& refusal, const Standing& standing, Format format, Exchange& exchange) {
  const std::int64_t worth_asking_at = refusal.label == "all_held"      ? standing.next_expiry
                                       : refusal.label == "not_started" ? standing.starts_at * 1000
                                                                        : 0;
  if (worth_asking_at > 0 || refusal.label == "all_held" || refusal.fault == Fault::redis) {
    const std::int64_t seconds = std::max<std::int64_t>((worth_asking_at - standing.now + 999) / 1000, 1);
    exchange.response.headers.set("Retry-After", exchange.arena.keep_integer(seconds));
  }
  if (format == Format::usual) return exchange.fail(refusal);
  exchange.error = refusal;
  std::string cause;
  if (refusal.status == 400) {
    append_json_escaped(cause = R"(,"msg":")", refusal.message);
    cause += '"';
  }
  return respond_resp("-1", resp_message(refusal), "{}", cause, exchange);
}

Verdict reply(const Answer& answer, Format format, Exchange& exchange) {
  Arena& arena = exchange.arena;
  if (!answer.refusal) {
    if (format == Format::usual) return exchange.respond_data_text(describe(answer, arena));
    // This format has no field for the state of a retry's token.
    if (answer.state == 'e' || answer.state == 'x')
      return refuse(refusal_named(answer.state == 'e' ? "hold_expired" : "cancelled"), answer.standing, format,
                    exchange);
    return respond_resp("0", "操作成功", arena.join({"\"", token_of(answer), "\""}), "", exchange);
  }
  const Verdict verdict = refuse(*answer.refusal, answer.standing, format, exchange);
  // Without authentication, anyone who can guess a user's id would get that user's token.
  if (!answer.token || !(exchange.client.checked_by & source::authentication) || format == Format::resp) return verdict;
  const std::string_view body = exchange.response.body;
  exchange.respond(answer.refusal->status,
                   arena.join({body.substr(0, body.rfind('}')), R"(,"data":)", describe(answer, arena), "}\n"}),
                   json_type);
  return verdict;
}

Verdict reply_with_status(const Standing& standing, Exchange& exchange) {
  return exchange.respond_data_text(fmt::format(
      FMT_COMPILE(R"({{"state":"{}","remaining":{},"starts_at":{},"ends_at":{},"now":{}}})"), standing.state,
      standing.available(), time_or_null(standing.starts_at), time_or_null(standing.ends_at), standing.now / 1000));
}

}  // namespace sluice::features::seckill
