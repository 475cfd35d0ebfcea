#include "features/seckill/sale_request.hpp"

#include "features/seckill/refusals.hpp"
#include "features/seckill/winner_set.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::seckill {
namespace {

Token to_token(std::string_view text) {
  Token token{};
  text.copy(token.data(), token.size());
  return token;
}

std::string_view script_name(Action action) {
  switch (action) {
    case Action::status: return "status";
    case Action::check: return "check";
    case Action::use: return "use";
    case Action::release: return "release";
    case Action::assume: return "assume";
    case Action::confirm: return "confirm";
    case Action::cancel: return "cancel";
    case Action::refund: return "refund";
    case Action::make_certain: return "make certain";
    case Action::claim: break;
  }
  return "claim";
}

// ledger.lua stores a token's state as one letter.
TokenState parse_token_state(char letter) {
  switch (letter) {
    case 'u': return TokenState::in_use;
    case 'c': return TokenState::confirmed;
    case 'e': return TokenState::expired;
    case 'r': return TokenState::refunded;
    case 'x': return TokenState::cancelled;
    default: return TokenState::held;
  }
}

std::string details_of(const SaleRequest& claim) {
  std::string json = R"({"quantity":)" + std::to_string(claim.quantity);
  if (!claim.items.empty()) json.append(R"(,"items":)").append(claim.items);
  if (!claim.place.empty()) json.append(R"(,"place":")").append(claim.place) += '"';
  return json + '}';
}

}  // namespace

RedisWords claim_arguments(const std::vector<SaleRequest>& requests, std::string_view tokens) {
  std::string hashes;
  RedisWords claims;
  std::string field;
  for (const SaleRequest& request : requests) {
    const std::uint32_t hash = hash_of_user(request.user);
    for (int shift = 0; shift < 32; shift += 8) hashes += static_cast<char>(hash >> shift);
    claims.add(field.assign("u:").append(request.user));
    claims.add(request.idempotency_key.empty() ? "" : "k:" + to_hex(sha256(request.idempotency_key).substr(0, 16)));
    if (request.items.empty() && request.place.empty()) {
      claims.add(request.quantity);
    } else {
      claims.add(details_of(request));
    }
    claims.add(field.assign("t:").append(tokens.substr(0, sizeof(Token))));
    tokens.remove_prefix(sizeof(Token));
  }
  return RedisWords{hashes}.add_all(claims);
}

RedisWords settle_arguments(const std::vector<SaleRequest>& requests) {
  RedisWords words;
  for (const SaleRequest& request : requests)
    words.add(script_name(request.action))
        .add("u:" + request.user)
        .add("t:" + request.token)
        .add(request.use_id)
        .add(request.use_timeout.count());
  return words;
}

SaleResult SaleResult::parse(RedisValue value, const SaleState& state) {
  std::string_view text = value.size() > 0 ? value[0].text() : value.text();
  const std::string_view refusal = take_until(text, ' ');
  SaleResult result{refusal.empty() ? nullptr : &refusal_named(refusal), state};
  result.refused_item = text;
  if (value.size() == 0) return result;
  result.token = to_token(value[1].text().substr(2));
  result.token_state = parse_token_state(value[2].text().at(0));
  result.quantity = value[3].integer();
  result.expires_at = value[4].integer() / 1000;
  result.remaining = value[5].integer();
  result.items = value[6].text();
  return result;
}

SaleResult SaleResult::new_win(std::string_view token, const SaleRequest& claim, std::int64_t remaining,
                               const SaleState& state) {
  return {nullptr,         state,
          to_token(token), state.hold_seconds > 0 ? TokenState::held : TokenState::confirmed,
          claim.quantity,  state.now / 1000 + state.hold_seconds,
          remaining,       claim.items};
}

}  // namespace sluice::features::seckill
