#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "features/seckill/sale_state.hpp"

namespace sluice::features::seckill {

inline constexpr std::int64_t largest_quantity = 1'000'000;
inline constexpr std::int64_t largest_total = 1'000'000'000;

// What one claim asks for.
struct Basket {
  // Reads a JSON object of names and quantities. Throws BadInput.
  static Basket parse(std::string_view text);

  std::string items;  // This is the same as JSON, less the items of which none is wanted.
  std::int64_t quantity = 0;
};

// Checks the `items` of a PUT, and gives them as manage.lua takes them. Throws BadInput.
std::string read_item_changes(const nlohmann::json& given);

// Each item's ledger, for the admin API. It is null for a sale without items.
nlohmann::json describe_items(const SaleState& state);

}  // namespace sluice::features::seckill
