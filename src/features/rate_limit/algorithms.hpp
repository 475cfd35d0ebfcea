#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>

#include "features/rate_limit/policy.hpp"

namespace sluice::features::rate_limit {

// The limit that applies to one key at one moment.
struct ActiveLimit {
  double now_ms;
  double window_ms;
  double quota = 0;              // This is the key's override, or else the configured limit.
  double capacity = 0;           // At most this much can be in use at once.
  double refill_per_window = 0;  // A token bucket refills by the quota, or by the configured limit if the quota is 0.
  bool aligned_to_clock = false;
  double period_start_ms = 0;  // Only a calendar window has a period.
  double period_end_ms = 0;
};

inline double at_least_zero(double value) { return std::max(0.0, value); }

// Each type below is one key's usage under one algorithm in the local store. algorithms.lua has the same arithmetic
// for Redis, and both use doubles so that they round alike. Every type has these operations:
//
//   advance   drops the usage that has expired, and is called before the others.
//   usage     returns the amount in use.
//   reset_ms  returns the time until nothing is in use.
//   wait_ms   returns the time until a cost would fit. The cost must be within the capacity, and must not fit now.
//   take      adds a cost that was incurred `age_ms` ago, and returns a receipt.
//   overdraw  adds a cost in full, even beyond the capacity, and returns a receipt. If `wait_ms` is above 0, the cost
//             is for a request that will wait so long.
//   refund    gives back a cost, given the receipt of its take.

// Counts in a window that opens with the first request, on a multiple of its length, or with a calendar period. What
// was overdrawn is a debt, which the next windows pay off.
struct FixedWindow {
  // Calendar periods differ in length, by less than a tenth.
  static double length_ms(const ActiveLimit& limit, double margin) {
    return limit.period_end_ms > 0 ? std::floor(limit.window_ms * margin) : limit.window_ms;
  }
  double end_ms(const ActiveLimit& limit) const {
    if (limit.period_end_ms > 0)
      return first_hit_ms >= limit.period_start_ms ? limit.period_end_ms : limit.period_start_ms;
    return first_hit_ms - (limit.aligned_to_clock ? std::fmod(first_hit_ms, limit.window_ms) : 0) + limit.window_ms;
  }

  void advance(const ActiveLimit& limit) {
    if (const double ended_ms = end_ms(limit); used > 0 && limit.now_ms >= ended_ms) {
      const bool is_calendar = limit.period_end_ms > 0;
      const double missed = is_calendar ? at_least_zero(std::floor((ended_ms - debt_due_ms) / limit.window_ms + 0.5))
                                        : std::floor((limit.now_ms - ended_ms) / limit.window_ms);
      used = at_least_zero(debt - missed * limit.refill_per_window);
      if (used > 0) first_hit_ms = is_calendar ? ended_ms : ended_ms + missed * limit.window_ms;
      debt = at_least_zero(used - limit.refill_per_window);
    }
    if (used <= limit.capacity) debt = 0;
    debt_due_ms = debt > 0 ? end_ms(limit) : 0;
  }
  double usage(const ActiveLimit& /*limit*/) const { return used; }
  double reset_ms(const ActiveLimit& limit) const {
    if (used == 0) return 0;
    return end_ms(limit) - limit.now_ms + std::ceil(debt / limit.refill_per_window) * length_ms(limit, 1.1);
  }
  double wait_ms(const ActiveLimit& limit, double cost) const {
    const double windows = at_least_zero(std::ceil((debt + cost - limit.capacity) / limit.refill_per_window));
    return end_ms(limit) - limit.now_ms + windows * length_ms(limit, 0.9);
  }
  double take(const ActiveLimit& limit, double cost, double age_ms) {
    if (used == 0) first_hit_ms = limit.now_ms - age_ms;
    used += cost;
    return first_hit_ms;
  }
  double overdraw(const ActiveLimit& limit, double cost, double wait_ms) {
    take(limit, cost, 0);
    debt += wait_ms > 0 ? cost : std::min(cost, at_least_zero(used - limit.refill_per_window));
    debt_due_ms = debt > 0 ? end_ms(limit) : 0;
    return first_hit_ms;
  }
  void refund(const ActiveLimit& /*limit*/, double cost, double receipt) {
    if (receipt != first_hit_ms) return;
    used = at_least_zero(used - cost);
    debt = at_least_zero(debt - cost);
  }

  double used = 0;
  double first_hit_ms = 0;
  double debt = 0;
  double debt_due_ms = 0;  // The window in which the debt was last seen ends at this time.
};

// Records every request of the last window. A receipt is the number of the request's entry.
struct SlidingLog {
  struct Entry {
    double time_ms;
    double amount;
  };
  struct Log {
    std::deque<Entry> entries;
    double first_number = 0;
  };

  void advance(const ActiveLimit& limit) {
    // A reservation may outlive the key, and its number must not then stand for another request's entry.
    if (!log) log = std::make_unique<Log>(Log{.first_number = limit.now_ms * 1000});
    while (!log->entries.empty() && log->entries.front().time_ms + limit.window_ms <= limit.now_ms) {
      used -= log->entries.front().amount;
      log->entries.pop_front();
      ++log->first_number;
    }
  }
  double usage(const ActiveLimit& /*limit*/) const { return used; }
  double reset_ms(const ActiveLimit& limit) const { return used == 0 ? 0 : newest_ms + limit.window_ms - limit.now_ms; }
  double wait_ms(const ActiveLimit& limit, double cost) const {
    double excess = used + cost - limit.capacity;
    for (const Entry& entry : log->entries) {
      excess -= entry.amount;
      if (excess <= 0) return entry.time_ms + limit.window_ms - limit.now_ms;
    }
    return reset_ms(limit);
  }
  double take(const ActiveLimit& limit, double cost, double age_ms) {
    used += cost;
    newest_ms = std::max(newest_ms, limit.now_ms - age_ms);
    log->entries.push_back({newest_ms, cost});
    return log->first_number + static_cast<double>(log->entries.size() - 1);
  }
  double overdraw(const ActiveLimit& limit, double cost, double wait_ms) { return take(limit, cost, -wait_ms); }
  void refund(const ActiveLimit& /*limit*/, double cost, double receipt) {
    const auto index = static_cast<std::size_t>(static_cast<std::int64_t>(receipt - log->first_number));
    if (index >= log->entries.size()) return;
    const double refunded = std::min(cost, log->entries[index].amount);
    used -= refunded;
    log->entries[index].amount -= refunded;
    if (log->entries.back().amount == 0) log->entries.pop_back();
  }

  double used = 0;
  double newest_ms = 0;
  std::unique_ptr<Log> log;  // The log is on the heap, so that the keys of other algorithms stay small.
};

// Counts the current clock window, plus the part of the previous window that the sliding window still covers.
struct SlidingWindow {
  void advance(const ActiveLimit& limit) {
    if (limit.now_ms >= start_ms + limit.window_ms) {
      previous = limit.now_ms < start_ms + 2 * limit.window_ms ? current : 0;
      current = 0;
      start_ms += limit.window_ms;
    }
    if (current == 0 && previous == 0) start_ms = limit.now_ms - std::fmod(limit.now_ms, limit.window_ms);
  }
  double usage(const ActiveLimit& limit) const {
    const double overlap_ms = limit.window_ms - at_least_zero(limit.now_ms - start_ms);
    return current + std::ceil(previous * overlap_ms / limit.window_ms);
  }
  double reset_ms(const ActiveLimit& limit) const {
    if (current != 0) return start_ms + 2 * limit.window_ms - limit.now_ms;
    return previous > 0 ? start_ms + limit.window_ms - limit.now_ms : 0;
  }
  double wait_ms(const ActiveLimit& limit, double cost) const {
    const double spare = limit.capacity - cost - current;
    if (spare >= 0) return start_ms + limit.window_ms - std::floor(spare * limit.window_ms / previous) - limit.now_ms;
    return start_ms + 2 * limit.window_ms - std::floor((limit.capacity - cost) * limit.window_ms / current) -
           limit.now_ms;
  }
  double take(const ActiveLimit& /*limit*/, double cost, double /*age_ms*/) {
    current += cost;
    return start_ms;
  }
  double overdraw(const ActiveLimit& limit, double cost, double /*wait_ms*/) { return take(limit, cost, 0); }
  void refund(const ActiveLimit& limit, double cost, double receipt) {
    if (receipt == start_ms) current = at_least_zero(current - cost);
    if (receipt == start_ms - limit.window_ms) previous = at_least_zero(previous - cost);
  }

  double current = 0;
  double previous = 0;
  double start_ms = 0;  // The current window starts at this time.
};

// Tracks how much the bucket lacks. A token is as many units as the window has milliseconds, so every millisecond
// refills a whole number of units. A receipt is the time at which the bucket would have been full without that take.
struct TokenBucket {
  void advance(const ActiveLimit& limit) {
    if (units_per_token != limit.window_ms && units_per_token > 0) {
      deficit_units = std::ceil(deficit_units * limit.window_ms / units_per_token);
    }
    deficit_units = at_least_zero(deficit_units - at_least_zero(limit.now_ms - updated_ms) * limit.refill_per_window);
    units_per_token = limit.window_ms;
    updated_ms = std::max(updated_ms, limit.now_ms);
  }
  double usage(const ActiveLimit& limit) const { return std::ceil(deficit_units / limit.window_ms); }
  double reset_ms(const ActiveLimit& limit) const { return std::ceil(deficit_units / limit.refill_per_window); }
  double wait_ms(const ActiveLimit& limit, double cost) const {
    return std::ceil((deficit_units - (limit.capacity - cost) * limit.window_ms) / limit.refill_per_window);
  }
  double take(const ActiveLimit& limit, double cost, double /*age_ms*/) {
    const double full_at_ms = limit.now_ms + std::floor(deficit_units / limit.refill_per_window);
    deficit_units =
        std::max(deficit_units, std::min(deficit_units + cost * limit.window_ms, limit.capacity * limit.window_ms));
    return full_at_ms;
  }
  double overdraw(const ActiveLimit& limit, double cost, double /*wait_ms*/) {
    const double full_at_ms = take(limit, 0, 0);
    deficit_units += cost * limit.window_ms;
    return full_at_ms;
  }
  void refund(const ActiveLimit& limit, double cost, double full_at_ms) {
    const double refilled_units = at_least_zero(limit.now_ms - full_at_ms) * limit.refill_per_window;
    deficit_units = at_least_zero(deficit_units - at_least_zero(cost * limit.window_ms - refilled_units));
  }

  double deficit_units = 0;
  double units_per_token = 0;
  double updated_ms = 0;
};

// Counts the slots of running requests. Local slots need no leases, because each request releases its own.
struct Concurrency {
  static constexpr double retry_after_ms = 1000;

  void advance(const ActiveLimit& /*limit*/) const {}
  double usage(const ActiveLimit& /*limit*/) const { return slots; }
  double reset_ms(const ActiveLimit& limit) const { return slots == 0 ? 0 : limit.window_ms; }
  double wait_ms(const ActiveLimit& /*limit*/, double /*cost*/) const { return retry_after_ms; }
  double take(const ActiveLimit& /*limit*/, double cost, double /*age_ms*/) {
    slots += cost;
    return 0;
  }
  double overdraw(const ActiveLimit& limit, double cost, double /*wait_ms*/) { return take(limit, cost, 0); }
  void refund(const ActiveLimit& /*limit*/, double cost, double /*receipt*/) { slots = at_least_zero(slots - cost); }

  double slots = 0;
};

}  // namespace sluice::features::rate_limit
