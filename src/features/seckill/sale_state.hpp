#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "sluice/base/clock.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::seckill {

enum class SalePhase { open, not_started, paused, ended, all_held, sold_out, not_found };

// Returns the name that the scripts and the HTTP API use. Every name but "open" is also the label of a refusal.
constexpr std::string_view name_of(SalePhase phase) {
  switch (phase) {
    case SalePhase::open: return "open";
    case SalePhase::not_started: return "not_started";
    case SalePhase::paused: return "paused";
    case SalePhase::ended: return "ended";
    case SalePhase::all_held: return "all_held";
    case SalePhase::sold_out: return "sold_out";
    case SalePhase::not_found: break;
  }
  return "sale_not_found";
}

// A snapshot of a sale's settings and stock, which every script returns.
struct SaleState {
  // Parses the result of commit() in ledger.lua.
  static SaleState parse(RedisValue value);

  std::int64_t available() const { return total - held - confirmed; }
  bool exists() const { return phase != SalePhase::not_found; }
  bool is_open() const { return phase == SalePhase::open; }
  // Returns the time until the sale starts, the sale ends or a hold expires, whichever comes first.
  Duration valid_for() const;

  SalePhase phase = SalePhase::not_found;
  std::int64_t now = 0;          // Unix milliseconds, by Redis's clock
  bool was_invalidated = false;  // The script published an invalidation of the sold-out caches.
  std::int64_t new_orders = 0;   // The script added this many orders.
  std::int64_t total = 0;
  std::int64_t held = 0;
  std::int64_t confirmed = 0;
  std::int64_t per_user = 0;
  std::int64_t hold_seconds = 0;
  std::int64_t starts_at = 0;  // Unix seconds, or 0 if unset
  std::int64_t ends_at = 0;    // Unix seconds, or 0 if unset
  bool paused = false;
  std::int64_t min_replicas = 0;
  bool has_webhook = false;
  std::int64_t next_expiry = 0;  // Unix milliseconds, or 0 if no hold is scheduled to expire
  std::int64_t refunded = 0;
  std::shared_ptr<const std::string>
      items;  // This is the JSON that ledger.lua describes, or null if there are no items.
};

}  // namespace sluice::features::seckill
