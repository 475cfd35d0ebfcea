#include "features/admin/fleet_summary.hpp"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

Json report(const std::string& digest, int age = 0, Json routes = Json::array()) {
  return {{"status", "ok"},
          {"age", age},
          {"version", "1"},
          {"configuration", {{"digest", digest}}},
          {"rates", {{"served", 1.5}}},
          {"totals", {{"served", 10}}},
          {"routes", routes}};
}

std::string marks(const Json& reports) {
  const Json summary = summarise_fleet(reports);
  std::string all;
  for (const Json& gateway : summary.at("gateways")) all += gateway.at("configuration_differs") ? 'x' : '.';
  return all;
}

TEST(FleetSummary, MarksTheGatewaysThatDifferFromMost) {
  EXPECT_EQ(marks(Json::array({report("a"), report("a")})), "..");
  EXPECT_EQ(marks(Json::array({report("a"), report("b"), report("a")})), ".x.");
  EXPECT_EQ(marks(Json::array({report("a"), report("b")})), "xx");
  EXPECT_EQ(marks(Json::array({report("a"), report("b", 60), report("b", 60)})), "...");
}

TEST(FleetSummary, SumsOnlyRunningGatewaysAndTakesQuantilesOfTheSum) {
  const auto route_with = [](std::size_t bucket, int requests) {
    std::vector<int> buckets(16);
    buckets[bucket] = requests;
    return Json::array(
        {{{"server", ""}, {"route", "/"}, {"requests", requests}, {"errors", 1}, {"rate", 0.5}, {"buckets", buckets}}});
  };
  const Json summary = summarise_fleet(Json::array(
      {report("a", 0, route_with(2, 95)), report("a", 1, route_with(8, 5)), report("a", 60, route_with(15, 900))}));
  EXPECT_EQ(summary.at("totals").at("served"), 20);
  EXPECT_EQ(summary.at("rates").at("served"), 3.0);
  const Json& route = summary.at("routes").at(0);
  EXPECT_EQ(route.at("errors"), 2);
  EXPECT_EQ(route.at("p50_ms"), 1.0);
  EXPECT_EQ(route.at("p99_ms"), 100.0);
}

}  // namespace
}  // namespace sluice::features::admin
