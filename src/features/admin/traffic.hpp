#pragma once

#include <array>
#include <map>
#include <mutex>
#include <set>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/clock.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::features::admin {

// The numbers of requests that were served, refused with a 4xx, and failed with a 5xx.
using Outcomes = std::array<std::int64_t, 3>;
inline constexpr std::array<const char*, 3> outcome_names{"served", "refused", "failed"};

constexpr std::size_t outcome_of(int status) { return status >= 500 ? 2 : status >= 400 ? 1 : 0; }

// Turns the process's counters into rates, and outlives reloads. Any thread may use it.
class Traffic {
 public:
  explicit Traffic(Metrics& metrics) : metrics_(metrics) {}

  // Leaves out a request that the server's own metrics have counted.
  void leave_out(int status) { left_out_[outcome_of(status)].add(); }
  void leave_out_routes(std::set<Labels> routes);

  void sample();
  // Returns what has been counted since the last call, by the Unix time of its minute.
  std::map<std::int64_t, Outcomes> take_minutes();
  // The members are `rates`, `totals` and `routes`.
  nlohmann::json describe();

 private:
  struct RouteCounts {
    Histogram::Reading times;
    std::int64_t errors = 0;
  };
  struct Reading {
    Instant taken = Clock::now();
    Outcomes requests{};
    std::map<Labels, RouteCounts> routes;
  };

  Reading read(const std::vector<Metrics::Family>& families) const;
  nlohmann::json describe_routes(const Reading& now) const;

  Metrics& metrics_;
  std::array<Counter, 3> left_out_;
  std::mutex mutex_;
  std::set<Labels> left_out_routes_;
  Reading latest_;
  // Routes are measured from the older of these, which is between half a minute and a minute old.
  Reading older_;
  Reading newer_;
  std::array<double, 3> rates_{};
  std::map<std::int64_t, Outcomes> minutes_;
};

}  // namespace sluice::features::admin
