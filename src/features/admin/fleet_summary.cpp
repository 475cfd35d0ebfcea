#include "features/admin/fleet_summary.hpp"

#include <algorithm>
#include <map>

#include <nlohmann/json.hpp>

#include "sluice/base/metrics.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t silent_after_seconds = 7;

bool is_running(const Json& report) { return report.at("status") == "ok" || report.at("status") == "draining"; }

void add_number(Json& sum, const Json& number) {
  if (sum.is_null()) {
    sum = number;
  } else if (number.is_number_float()) {
    sum = sum.get<double>() + number.get<double>();
  } else {
    sum = sum.get<std::int64_t>() + number.get<std::int64_t>();
  }
}

// If no value is the commonest, every gateway is marked, because nothing says which is right.
void mark_differences(Json& reports, const char* pointer, const char* mark) {
  const Json::json_pointer place{pointer};
  std::map<std::string, int> counts;
  for (const Json& report : reports) {
    if (is_running(report)) ++counts[report.at(place)];
  }
  for (Json& report : reports) {
    const auto own = counts.find(report.at(place));
    const auto is_as_common = [&own](const auto& other) {
      return other.first != own->first && other.second >= own->second;
    };
    report[mark] = is_running(report) && std::ranges::any_of(counts, is_as_common);
  }
}

// The result is the upper bound of the quantile's bucket, or null if it is in the last one.
Json quantile_in_milliseconds(const Json& route, double quantile) {
  constexpr auto& bounds = Histogram::bounds_in_microseconds;
  double left = quantile * route.at("requests").get<double>();
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    left -= route.at("buckets").at(i).get<double>();
    if (left <= 0) return static_cast<double>(bounds[i]) / 1000;
  }
  return nullptr;
}

Json sum_routes(const Json& reports) {
  std::map<std::pair<std::string, std::string>, Json> sums;
  for (const Json& report : reports) {
    if (!is_running(report)) continue;
    for (const Json& route : report.at("routes")) {
      const auto [sum, is_new] = sums.try_emplace({route.at("server"), route.at("route")}, route);
      if (is_new) continue;
      for (const char* name : {"requests", "errors", "rate"}) add_number(sum->second[name], route.at(name));
      for (std::size_t i = 0; i < route.at("buckets").size(); ++i)
        add_number(sum->second["buckets"][i], route["buckets"][i]);
    }
  }
  std::vector<Json> routes;
  for (auto& [name, route] : sums) {
    route["p50_ms"] = quantile_in_milliseconds(route, 0.5);
    route["p99_ms"] = quantile_in_milliseconds(route, 0.99);
    route.erase("buckets");
    routes.push_back(std::move(route));
  }
  std::ranges::stable_sort(routes, std::greater{}, [](const Json& route) { return route.at("rate").get<double>(); });
  return routes;
}

}  // namespace

Json summarise_fleet(Json reports) {
  for (Json& report : reports) {
    if (is_running(report) && report.at("age") > silent_after_seconds) report["status"] = "silent";
  }
  mark_differences(reports, "/configuration/digest", "configuration_differs");
  mark_differences(reports, "/version", "version_differs");
  Json summary{{"routes", sum_routes(reports)}};
  for (Json& report : reports) {
    report.erase("routes");
    if (!is_running(report)) continue;
    for (const char* group : {"rates", "totals"}) {
      for (const auto& [name, number] : report.at(group).items()) add_number(summary[group][name], number);
    }
  }
  summary["gateways"] = std::move(reports);
  return summary;
}

}  // namespace sluice::features::admin
