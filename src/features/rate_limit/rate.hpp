#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "features/rate_limit/policy.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/loader.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::rate_limit {

// A rate as it is written, such as "10/s", "10/60s", "5000/month", nginx's "10r/s", or "unlimited".
struct Rate {
  // Throws ConfigError.
  static Rate of(const Argument& text);

  std::int64_t limit = largest_amount;
  std::int64_t window_ms = month_ms;
  bool is_calendar = true;
  bool is_unlimited = true;
  bool has_month_unit = false;  // The window is written as in "1M" or "1y", whose lengths are fixed.
};

// The options of a zone that decide its policy, of which some may be read for each request.
class PolicySource {
 public:
  PolicySource() = default;
  // Throws ConfigError.
  PolicySource(const Options& options, Loader& loader);

  // If the policy comes from variables, this is that of a request whose rate is "unlimited".
  const Policy& usual() const { return usual_; }
  // The result is absent if a value is not valid. `rate` replaces the zone's own text.
  std::optional<Policy> for_request(Exchange& exchange, std::optional<std::string_view> rate) const;
  // The templates that are read for each request.
  const std::optional<Template>& rate() const { return rate_; }
  const std::optional<Template>& burst() const { return burst_; }

 private:
  void read_kind(const Options& options);
  void read_waits(const Options& options);
  std::optional<Rate> parse(std::string_view text) const;
  // Gives why the combination is not valid, or else empty text.
  std::string_view apply(const Rate& rate, std::optional<std::int64_t> burst, Policy& policy) const;

  Policy usual_;
  Algorithm algorithm_ = Algorithm::fixed_window;
  Rate constant_rate_;
  std::optional<std::int64_t> constant_burst_;
  std::optional<Template> rate_;  // For a concurrency limit, this is `max=`.
  std::optional<Template> burst_;
};

// A variable that one of these sources gives has no value yet when a limit is checked.
inline constexpr Sources too_late = source::decision | source::reply;

void refuse_option(const Options& options, std::string_view name, std::string_view reason);
std::string_view algorithm_name(Algorithm algorithm);

}  // namespace sluice::features::rate_limit
