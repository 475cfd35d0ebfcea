#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "features/rate_limit/charge.hpp"
#include "features/rate_limit/local_store.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice::features::rate_limit {

// Applies the limits to the requests of a log, in memory and on the log's clock, and notes whom they refuse.
class Simulation final : public LimitSimulation {
 public:
  struct Limit {
    const ZoneStorage* storage;
    const Policy* policy = nullptr;  // One of nginx's directives gives its own policy.
    bool is_dry_run = false;
  };

  explicit Simulation(const std::vector<const Zone*>& zones);

  // The simulation that this request belongs to, or null.
  static Simulation* of(const Exchange& exchange);

  void begin(Exchange& exchange, std::int64_t unix_ms) override;
  // Decides these limits together. Gives Verdict::drop if they refuse the request.
  Verdict decide(std::span<const Limit> limits, Exchange& exchange);
  void end(Exchange& exchange) override;
  nlohmann::json report(std::size_t most_keys) const override;

 private:
  struct Refusals {
    void add(std::int64_t time_ms) {
      if (count++ == 0) first_ms = time_ms;
      last_ms = time_ms;
    }

    std::int64_t count = 0;
    std::int64_t first_ms = 0;
    std::int64_t last_ms = 0;
  };

  struct ZoneRecord {
    void note_refusal(std::string_view key, std::int64_t time_ms);

    std::string why_unjudged;
    std::unique_ptr<LocalStore> store;
    std::int64_t requests = 0;
    std::int64_t delayed = 0;
    std::int64_t invalid = 0;
    Refusals refusals;
    StringMap<Refusals> by_key;
    bool has_dropped_keys = false;
    std::map<std::int64_t, std::int64_t> by_hour;
  };

  void add_charge(const Limit& limit, ZoneRecord& record, Exchange& exchange);

  std::vector<const Zone*> zones_;
  std::map<const Zone*, ZoneRecord> records_;
  std::int64_t now_ms_ = 0;
  std::vector<const Zone*> met_;  // The current request has met these zones.
  std::vector<Charge> charges_;
  bool is_refused_ = false;
};

}  // namespace sluice::features::rate_limit
