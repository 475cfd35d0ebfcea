#pragma once

#include <algorithm>

#include "sluice/http/error.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::seckill {

inline constexpr Error outcome_unknown{503, "outcome_unknown", "the outcome is unknown, retry with the same key",
                                       Fault::redis};

// Returns the HTTP error for a label that a Redis script returned.
inline const Error& refusal_named(std::string_view label) {
  static constexpr Error refusals[] = {
      {404, "sale_not_found", "there is no such sale"},
      {403, "not_started", "the sale has not started"},
      {403, "ended", "the sale has ended"},
      {403, "paused", "the sale is paused"},
      {403, "bad_token", "this user has no such token"},
      {409, "already_claimed", "this would be more than one user may claim"},
      {409, "already_confirmed", "this token has been confirmed"},
      {409, "order_in_progress", "an order with this token is on its way to the backend"},
      {409, "cancelled", "this token has been cancelled"},
      {409, "refunded", "this order has been refunded"},
      {404, "order_not_found", "no order has this token"},
      {403, "not_admitted", "this place in the waiting room is another user's, or has been given up"},
      {400, "items_required", "this sale has items, so a claim must name some"},
      {400, "unknown_item", "the sale has no such item"},
      {400, "bad_items", "a sale may have from 1 to 200 items"},
      {409, "total_of_items", "this sale has items, so give each of them its total"},
      {409, "stock_in_use", "a sale cannot be given items while some of its stock is held or confirmed"},
      {410, "sold_out", "not enough stock is left"},
      {410, "all_held", "what is left is held by others, and may come back"},
      {410, "hold_expired", "this token's hold has expired"},
      {400, "total_required", "total is required for a new sale or item"},
      {412, "sale_exists", "a sale has this id already"},
      changed_meanwhile,
      {400, "bad_window", "ends_at must be after starts_at"},
      {409, "total_too_low", "total is below what is held and confirmed"},
      {409, "orders_undelivered", "some orders have not reached notify_url; add ?force=1 to delete them too"}};
  const Error* found = std::ranges::find(refusals, label, &Error::label);
  return found == std::end(refusals) ? errors::internal : *found;
}

}  // namespace sluice::features::seckill
