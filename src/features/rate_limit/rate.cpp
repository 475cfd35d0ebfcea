#include "features/rate_limit/rate.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/base/text.hpp"

namespace sluice::features::rate_limit {
namespace {

const std::vector<std::string_view> algorithm_names{"fixed_window", "sliding_log", "sliding_window", "token_bucket",
                                                    "concurrency"};

// Reads a rate that was not written in the configuration. Parsing is slow, and plans are few.
std::optional<Rate> parse_rate(std::string_view text) {
  constexpr std::size_t most_known = 1024;
  constexpr std::size_t longest_rate = 64;
  thread_local StringMap<std::optional<Rate>> known;
  if (const auto found = known.find(text); found != known.end()) return found->second;
  if (text.size() > longest_rate) return std::nullopt;
  if (known.size() == most_known) known.clear();
  std::optional<Rate>& rate = known[std::string{text}];
  try {
    const Directive nowhere;
    rate = Rate::of({nowhere, {}, std::string{text}});
  } catch (const ConfigError&) {
    rate.reset();
  }
  return rate;
}

// "unlimited" names no window, so it counts in the longest that the other values of its `map` have.
std::optional<Rate> longest_rate_in_map(const Template& text, const Loader& loader) {
  std::optional<Rate> longest;
  for (const Directive* map : loader.http().all("map")) {
    if (!text.sole_variable() || !equals_ignoring_case((*map)[1].text(), '$' + text.sole_variable()->name)) continue;
    for (const Directive* entry : map->all("entry")) {
      const std::optional<Rate> rate = parse_rate(entry->args.back().text());
      if (rate && !rate->is_unlimited && (!longest || rate->window_ms > longest->window_ms)) longest = rate;
    }
  }
  return longest;
}

}  // namespace

void refuse_option(const Options& options, std::string_view name, std::string_view reason) {
  if (const Argument* given = options.find(name)) given->fail(fmt::format("\"{}=\" {}", name, reason));
}

std::string_view algorithm_name(Algorithm algorithm) {
  return algorithm_names[is_fixed_window(algorithm) ? 0 : static_cast<int>(algorithm) - 2];
}

Rate Rate::of(const Argument& text) {
  if (text == "unlimited") return {};
  const std::size_t slash = text.text().find('/');
  if (slash == std::string::npos || slash == 0 || slash + 1 == text.text().size())
    text.fail_expecting("a rate such as 10/s, 10/60s or 5000/month");
  Rate rate{.is_calendar = false, .is_unlimited = false};
  rate.limit = text.slice(0, text.text()[slash - 1] == 'r' ? slash - 1 : slash).integer(1, largest_amount);

  const Argument period = text.slice(slash + 1);
  if (is_digit(period.text()[0])) {
    rate.window_ms = period.duration().count();
    rate.has_month_unit = period.text().find_first_of("My") != std::string::npos;
  } else {
    constexpr std::int64_t lengths[] = {1000,   60'000,    3'600'000, day_ms,  1000,
                                        60'000, 3'600'000, day_ms,    week_ms, month_ms};
    const std::size_t unit = period.one_of({"s", "m", "h", "d", "second", "minute", "hour", "day", "week", "month"});
    rate.window_ms = lengths[unit];
    rate.is_calendar = period != "d" && rate.window_ms >= day_ms;
  }
  if (rate.window_ms == 0) text.fail_expecting("a period above zero");
  return rate;
}

PolicySource::PolicySource(const Options& options, Loader& loader) {
  read_kind(options);
  read_waits(options);
  const bool is_slot = algorithm_ == Algorithm::concurrency;
  const Argument& rate = options.required(is_slot ? "max" : "rate");
  const Argument* burst = options.find("burst");
  if (Template text = loader.compile_exact(rate, too_late); !text.constant()) rate_ = std::move(text);
  if (Template text = burst ? loader.compile_exact(*burst, too_late) : Template{}; !text.constant())
    burst_ = std::move(text);
  if (burst && !burst_) constant_burst_ = burst->integer(1, largest_amount);
  usual_.is_variable = rate_ || burst_;

  if (!rate_ && rate != "unlimited") {
    constant_rate_ = is_slot ? Rate{rate.integer(1, largest_limit(algorithm_)), 0, false, false} : Rate::of(rate);
    if (constant_rate_.is_calendar) refuse_option(options, "align", "is not for a calendar period");
  } else if (const std::optional<Rate> longest = rate_ ? longest_rate_in_map(*rate_, loader) : std::nullopt) {
    constant_rate_.window_ms = longest->window_ms;
    constant_rate_.is_calendar = longest->is_calendar;
  } else if (!is_fixed_window(algorithm_)) {
    constant_rate_.window_ms = 1000;
  }
  if (const std::string_view cause = apply(constant_rate_, constant_burst_, usual_); !cause.empty())
    rate.fail(fmt::format(R"(invalid value "{}" in "rate_limit_zone": {})", rate.shown(), cause));

  const bool may_be_calendar = usual_.algorithm == Algorithm::calendar_window || (rate_ && is_fixed_window(algorithm_));
  if (!may_be_calendar && !options.has("history"))
    refuse_option(options, "timezone", "is only for history=, and for a fixed window of /day, /week or /month");
  if (const Argument* name = options.find("timezone")) {
    try {
      usual_.calendar = Calendar{name->text()};
    } catch (const std::runtime_error&) {
      name->fail_expecting("a time zone that the system knows, such as Europe/Berlin");
    }
  }
}

void PolicySource::read_kind(const Options& options) {
  constexpr Algorithm algorithms[] = {Algorithm::fixed_window, Algorithm::sliding_log, Algorithm::sliding_window,
                                      Algorithm::token_bucket, Algorithm::concurrency};
  if (const Argument* name = options.find("algorithm")) algorithm_ = algorithms[name->one_of(algorithm_names)];
  if (algorithm_ != Algorithm::fixed_window) refuse_option(options, "align", "is only for fixed_window");
  if (algorithm_ != Algorithm::token_bucket) refuse_option(options, "burst", "is only for token_bucket");
  if (const Argument* align = options.find("align"); align && align->one_of({"first", "clock"}) == 1)
    algorithm_ = Algorithm::clock_window;
  usual_.reserves = options.has("settle");
  if (algorithm_ != Algorithm::concurrency) {
    for (const auto* name : {"max", "lease"}) refuse_option(options, name, "is only for concurrency");
    return;
  }
  refuse_option(options, "rate", "is not for concurrency, which takes max=");
  for (const auto* name : {"settle", "history"}) refuse_option(options, name, "is not for concurrency");
  const Argument* lease = options.find("lease");
  usual_.window_ms = lease ? lease->duration().count() : default_lease_ms;
  if (usual_.window_ms < 1000) lease->fail_expecting("at least 1s");
}

void PolicySource::read_waits(const Options& options) {
  if (const Argument* time = options.find("ban")) usual_.ban_ms = time->duration().count();
  if (algorithm_ == Algorithm::sliding_window)
    refuse_option(options, "delay", "is not for sliding_window, which only estimates; use sliding_log or token_bucket");
  const Argument* time = options.find("delay");
  if (time && time->duration() > std::chrono::hours{1}) time->fail_expecting("a delay of at most 1h");
  if (time) usual_.delay_ms = time->duration().count();
}

std::string_view PolicySource::apply(const Rate& rate, std::optional<std::int64_t> burst, Policy& policy) const {
  policy.algorithm = rate.is_calendar && is_fixed_window(algorithm_) ? Algorithm::calendar_window : algorithm_;
  policy.is_unlimited = rate.is_unlimited;
  policy.limit = rate.limit;
  policy.burst = rate.is_unlimited ? rate.limit : burst.value_or(rate.limit);
  if (algorithm_ != Algorithm::concurrency) policy.window_ms = rate.window_ms;
  if (!rate.is_unlimited && rate.limit > largest_limit(algorithm_)) return "expected a number from 1 to 100000";
  if (rate.has_month_unit && algorithm_ == Algorithm::clock_window)
    return "such a window does not start on the 1st; write /month, without align=";
  if (policy.burst / policy.limit > longest_time_ms / policy.window_ms)
    return "expected a bucket that refills within 10 years";
  return {};
}

std::optional<Rate> PolicySource::parse(std::string_view text) const {
  if (text == "unlimited")
    return Rate{.window_ms = constant_rate_.window_ms, .is_calendar = constant_rate_.is_calendar};
  if (algorithm_ != Algorithm::concurrency) return parse_rate(text);
  const std::int64_t most = parse_integer(text).value_or(0);
  return most > 0 ? std::optional{Rate{most, 0, false, false}} : std::nullopt;
}

std::optional<Policy> PolicySource::for_request(Exchange& exchange, std::optional<std::string_view> rate) const {
  if (!rate && rate_) rate = rate_->render(exchange);
  const std::optional<Rate> chosen = rate ? parse(*rate) : constant_rate_;
  if (!chosen) return std::nullopt;
  std::optional<std::int64_t> burst = constant_burst_;
  if (burst_ && !chosen->is_unlimited) {
    burst = parse_integer(burst_->render(exchange)).value_or(0);
    if (*burst < 1 || *burst > largest_amount) return std::nullopt;
  }
  Policy policy = usual_;
  return apply(*chosen, burst, policy).empty() ? std::optional{policy} : std::nullopt;
}

}  // namespace sluice::features::rate_limit
