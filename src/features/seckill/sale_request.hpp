#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "features/seckill/sale_state.hpp"
#include "sluice/http/error.hpp"

namespace sluice::features::seckill {

using Token = std::array<char, 32>;

enum class Action {
  claim,         // Takes stock and issues a token.
  status,        // Reads the sale's state.
  check,         // Tests that a token is held.
  use,           // Reserves a held token for one order request.
  release,       // Ends a use, and makes the token held again.
  assume,        // Ends a use, and confirms the token with an order that is marked uncertain.
  confirm,       // Turns a token into an order.
  cancel,        // Returns a held token's stock.
  refund,        // Returns an order's stock.
  make_certain,  // Clears an order's uncertain mark.
};

enum class TokenState { held, in_use, confirmed, expired, cancelled, refunded };

// One operation on a sale. claim.lua runs claims, and settle.lua runs every other action.
struct SaleRequest {
  bool is_read_only() const { return action == Action::status || action == Action::check; }

  Action action = Action::status;
  bool user_is_decoded = false;  // The user comes from an $arg_NAME, which storage format 1 kept undecoded.
  std::string user;
  std::string token;
  std::string idempotency_key;  // A claim's Idempotency-Key is joined with its user.
  std::int64_t quantity = 0;
  std::string items;   // This is a JSON object of names and quantities, or is empty.
  std::string place;   // The claim comes from this place in the sale's waiting room, if it has one.
  std::string use_id;  // A random id ties Action::use to the action that ends the use.
  Duration use_timeout{0};
};

struct SaleResult {
  // Parses one request's element of a script's reply. The element of a new win is an integer, and needs new_win().
  static SaleResult parse(RedisValue value, const SaleState& state);
  static SaleResult new_win(std::string_view token, const SaleRequest& claim, std::int64_t remaining,
                            const SaleState& state);

  const Error* refusal = nullptr;
  SaleState sale_state;
  std::optional<Token> token;  // The fields below are meaningful only if there is a token.
  TokenState token_state = TokenState::held;
  std::int64_t quantity = 0;
  std::int64_t expires_at = 0;  // Unix seconds
  std::int64_t remaining = 0;
  std::string items;
  std::string refused_item;  // The refusal is about this item, unless it is empty.
};

// Encodes a batch for claim.lua. `tokens` has a new token for each request, one after another.
RedisWords claim_arguments(const std::vector<SaleRequest>& requests, std::string_view tokens);
// Encodes a batch for settle.lua.
RedisWords settle_arguments(const std::vector<SaleRequest>& requests);

}  // namespace sluice::features::seckill
