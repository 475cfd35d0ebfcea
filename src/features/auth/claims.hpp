#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace sluice::features::auth {

// The claims that a location requires of a token. Times are in seconds.
struct ClaimRequirements {
  std::vector<std::string> issuers;  // The token must name one of these. An empty list accepts any issuer.
  std::vector<std::string> audiences;
  bool takes_any_audience = false;
  double leeway_after_expiry = 0;
  double leeway_before_start = 0;
};

// A token's payload.
struct Claims {
  // Returns nothing unless the payload is a JSON object whose "exp" and "nbf" are numbers.
  static std::optional<Claims> parse(std::string_view payload);

  // Returns the reason why the token is invalid at `now`, or an empty string if it is valid.
  std::string_view validation_error(const ClaimRequirements& expected, double now) const;

  // Looks up a nested claim, such as "realm_access.roles".
  std::optional<std::string> nested_text(std::string_view path) const;

  std::map<std::string, std::string, std::less<>> texts;  // These are the values of $jwt_claim_NAME.
  nlohmann::json objects = nlohmann::json::object();      // These are the claims whose values are objects.
  std::vector<std::string> audiences;
  std::optional<double> expires;
  std::optional<double> not_before;
};

}  // namespace sluice::features::auth
