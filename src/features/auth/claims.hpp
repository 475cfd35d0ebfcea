#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace sluice::features::auth {

// What a location asks of a token beyond its signature. Times are in seconds.
struct Expectations {
  std::vector<std::string> issuers;  // any one of them, or anything if there are none
  std::vector<std::string> audiences;
  bool takes_any_audience = false;
  double leeway_after_expiry = 0;
  double leeway_before_start = 0;
};

// A token's payload.
struct Claims {
  // Absent unless it is a JSON object whose times are numbers.
  static std::optional<Claims> parse(std::string_view payload);

  // Why the token is not acceptable at this time; empty if it is.
  std::string_view objection(const Expectations& expected, double now) const;

  // For a name such as "realm_access.roles".
  std::optional<std::string> nested_text(std::string_view path) const;

  std::map<std::string, std::string, std::less<>> texts;  // as $jwt_claim_NAME gives them
  nlohmann::json objects = nlohmann::json::object();      // the claims that have members
  std::vector<std::string> audiences;
  std::optional<double> expires;
  std::optional<double> not_before;
};

}  // namespace sluice::features::auth
