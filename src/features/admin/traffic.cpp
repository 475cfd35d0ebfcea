#include "features/admin/traffic.hpp"

#include <algorithm>
#include <numeric>

#include <nlohmann/json.hpp>

#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/route_metrics.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::chrono::seconds half_window{30};
constexpr std::size_t most_routes = 100;
constexpr std::size_t most_minutes = 24 * 60;

double seconds_between(Instant from, Instant to) {
  return std::max(1.0, std::chrono::duration<double>(to - from).count());
}

// A total is under its metric's JSON name, and each series also under that name followed by its labels' values.
Json totals_of(const std::vector<Metrics::Family>& families) {
  std::map<std::string, std::int64_t> totals;
  for (const Metrics::Family& family : families) {
    // Most gauges describe what the fleet shares in Redis, so their sum would be a multiple of the truth.
    const bool can_be_summed =
        family.metric.kind == Metric::Kind::counter || family.metric.json_name == "active_connections";
    if (family.metric.json_name.empty() || !can_be_summed) continue;
    for (const auto& [labels, value] : family.series) {
      std::string name{family.metric.json_name};
      totals[name] += value;
      for (const auto& label : labels) name += ' ' + label.second;
      if (!labels.empty() && value != 0) totals[name] = value;
    }
  }
  return totals;
}

}  // namespace

void Traffic::leave_out_routes(std::set<Labels> routes) {
  const std::lock_guard lock{mutex_};
  left_out_routes_ = std::move(routes);
}

Traffic::Reading Traffic::read(const std::vector<Metrics::Family>& families) const {
  Reading reading;
  for (const auto& [metric, series, histograms] : families) {
    for (const auto& [labels, value] : series) {
      if (metric.json_name == "total_requests")
        reading.requests[outcome_of((labels[0].second[0] - '0') * 100)] += value;
      if (metric.name == route_errors.name && value > 0) reading.routes[labels].errors = value;
    }
    if (metric.name != route_times.name) continue;
    for (const auto& [labels, times] : histograms) reading.routes[labels].times = times;
  }
  // The two counts are not read at one moment, so their difference could fall.
  for (std::size_t i = 0; i < left_out_.size(); ++i)
    reading.requests[i] = std::max(latest_.requests[i], reading.requests[i] - left_out_[i].value());
  return reading;
}

void Traffic::sample() {
  const std::lock_guard lock{mutex_};
  Reading now = read(metrics_.read());
  const std::int64_t minute = unix_time() / 60 * 60;
  for (std::size_t i = 0; i < rates_.size(); ++i) {
    const std::int64_t added = now.requests[i] - latest_.requests[i];
    rates_[i] = static_cast<double>(added) / seconds_between(latest_.taken, now.taken);
    if (added > 0) minutes_[minute][i] += added;
  }
  if (minutes_.size() > most_minutes) minutes_.erase(minutes_.begin());
  if (now.taken - newer_.taken >= half_window) older_ = std::exchange(newer_, now);
  latest_ = std::move(now);
}

std::map<std::int64_t, Outcomes> Traffic::take_minutes() {
  const std::lock_guard lock{mutex_};
  return std::exchange(minutes_, {});
}

Json Traffic::describe_routes(const Reading& now) const {
  const double seconds = seconds_between(older_.taken, now.taken);
  std::multimap<std::int64_t, Json, std::greater<>> busiest;
  for (auto [labels, counts] : now.routes) {
    if (left_out_routes_.contains(labels)) continue;
    auto& buckets = counts.times.counts;
    // A route that was removed and added again has started from zero.
    const auto earlier = older_.routes.find(labels);
    if (earlier != older_.routes.end() && earlier->second.times.microseconds <= counts.times.microseconds) {
      std::ranges::transform(buckets, earlier->second.times.counts, buckets.begin(), std::minus{});
      counts.errors -= earlier->second.errors;
    }
    const std::int64_t requests = std::accumulate(buckets.begin(), buckets.end(), std::int64_t{0});
    if (requests <= 0) continue;
    busiest.emplace(requests, Json{{"server", labels[0].second},
                                   {"route", labels[1].second},
                                   {"requests", requests},
                                   {"errors", counts.errors},
                                   {"rate", static_cast<double>(requests) / seconds},
                                   {"buckets", buckets}});
    if (busiest.size() > most_routes) busiest.erase(std::prev(busiest.end()));
  }
  Json routes = Json::array();
  for (auto& entry : busiest) routes.push_back(std::move(entry.second));
  return routes;
}

Json Traffic::describe() {
  const std::lock_guard lock{mutex_};
  const std::vector<Metrics::Family> families = metrics_.read();
  const Reading now = read(families);
  Json described{{"totals", totals_of(families)}, {"routes", describe_routes(now)}};
  for (std::size_t i = 0; i < rates_.size(); ++i) {
    described["rates"][outcome_names[i]] = rates_[i];
    described["totals"][outcome_names[i]] = now.requests[i];
  }
  return described;
}

}  // namespace sluice::features::admin
