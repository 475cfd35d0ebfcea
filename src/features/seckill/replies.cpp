#include "features/seckill/replies.hpp"

#include <fmt/compile.h>
#include <nlohmann/json.hpp>

#include "features/seckill/items.hpp"
#include "features/seckill/refusals.hpp"
#include "sluice/base/json.hpp"

namespace sluice::features::seckill {
namespace {

constexpr std::string_view json_type = "application/json";

std::string_view state_name(TokenState state) {
  switch (state) {
    case TokenState::confirmed: return "confirmed";
    case TokenState::expired: return "expired";
    case TokenState::refunded: return "refunded";
    case TokenState::cancelled: return "cancelled";
    default: return "held";
  }
}

std::string time_or_null(std::int64_t seconds) { return seconds == 0 ? "null" : std::to_string(seconds); }

std::string_view token_of(const SaleResult& result) { return {result.token->data(), result.token->size()}; }

std::string_view describe(const SaleResult& result, Arena& arena) {
  const bool is_held = result.token_state == TokenState::held || result.token_state == TokenState::in_use;
  return arena.join({R"({"token":")", token_of(result), R"(","state":")", state_name(result.token_state),
                     R"(","quantity":)", arena.keep_integer(result.quantity), R"(,"expires_at":)",
                     is_held ? arena.keep_integer(result.expires_at) : "null", R"(,"remaining":)",
                     arena.keep_integer(result.remaining), result.items.empty() ? "" : R"(,"items":)", result.items,
                     "}"});
}

// Clients of format=resp match on these exact texts.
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

Verdict refuse(const Error& refusal, const SaleState& state, Format format, Exchange& exchange) {
  const std::int64_t retry_at = refusal.label == "all_held"      ? state.next_expiry
                                : refusal.label == "not_started" ? state.starts_at * 1000
                                                                 : 0;
  if (retry_at > 0 || refusal.label == "all_held" || refusal.fault == Fault::redis) {
    const std::int64_t seconds = std::max<std::int64_t>((retry_at - state.now + 999) / 1000, 1);
    exchange.response.headers.set("Retry-After", exchange.arena.keep_integer(seconds));
  }
  if (format == Format::json) return exchange.fail(refusal);
  exchange.error = refusal;
  std::string cause;
  if (refusal.status == 400) {
    append_json_escaped(cause = R"(,"msg":")", refusal.message);
    cause += '"';
  }
  return respond_resp("-1", resp_message(refusal), "{}", cause, exchange);
}

Verdict reply(const SaleResult& result, Format format, Exchange& exchange) {
  Arena& arena = exchange.arena;
  if (!result.refusal) {
    if (format == Format::json) return exchange.respond_data_text(describe(result, arena));
    // format=resp has no field for a token's state, so a retry whose token is no longer valid is refused.
    if (result.token_state >= TokenState::expired)
      return refuse(
          refusal_named(result.token_state == TokenState::expired ? "hold_expired" : state_name(result.token_state)),
          result.sale_state, format, exchange);
    return respond_resp("0", "操作成功", arena.join({"\"", token_of(result), "\""}), "", exchange);
  }
  const Error refusal = result.refused_item.empty()
                            ? *result.refusal
                            : result.refusal->saying(arena.join({result.refused_item, ": ", result.refusal->message}));
  const Verdict verdict = refuse(refusal, result.sale_state, format, exchange);
  // The token is shown only on authenticated routes. Elsewhere, anyone who guessed a user's id would get that user's
  // token.
  if (!result.token || !(exchange.client.checked_by & source::authentication) || format == Format::resp) return verdict;
  const std::string_view body = exchange.response.body;
  exchange.respond(result.refusal->status,
                   arena.join({body.substr(0, body.rfind('}')), R"(,"data":)", describe(result, arena), "}\n"}),
                   json_type);
  return verdict;
}

Verdict reply_with_status(const SaleState& state, Exchange& exchange) {
  std::string items;
  if (state.items) {
    nlohmann::json remaining = describe_items(state);
    for (nlohmann::json& item : remaining) item = nlohmann::json{{"remaining", item.at("available")}};
    items = R"(,"items":)" + json_text(remaining);
  }
  return exchange.respond_data_text(fmt::format(
      FMT_COMPILE(R"({{"state":"{}","remaining":{},"starts_at":{},"ends_at":{},"now":{}{}}})"), name_of(state.phase),
      state.available(), time_or_null(state.starts_at), time_or_null(state.ends_at), state.now / 1000, items));
}

}  // namespace sluice::features::seckill
