#include "features/auth/claims.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/json.hpp"

namespace sluice::features::auth {
namespace {

using Json = nlohmann::json;

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

// An array's elements are joined by commas, as in nginx.
std::string variable_text(const Json& value) {
  if (!value.is_array()) return text_of(value);
  std::string joined;
  for (std::size_t i = 0; i < value.size(); ++i) joined += (i == 0 ? "" : ",") + text_of(value[i]);
  return joined;
}

}  // namespace

std::optional<Claims> Claims::parse(std::string_view payload) {
  const Json document = parse_json(payload);
  if (!document.is_object()) return std::nullopt;
  Claims claims;
  for (const auto& [name, value] : document.items()) {
    if (!value.is_null()) claims.texts[name] = variable_text(value);
    if (name == "exp" || name == "nbf") {
      if (!value.is_number()) return std::nullopt;
      (name == "exp" ? claims.expires : claims.not_before) = value.get<double>();
    }
    if (name != "aud" || value.is_object()) continue;
    for (const Json& audience : value) claims.audiences.push_back(text_of(audience));  // a lone value is its own list
  }
  return claims;
}

std::string_view Claims::objection(const Expectations& expected, double now) const {
  if (!expires) return "the token has no expiry";
  if (now >= *expires + expected.leeway) return "the token has expired";
  if (not_before && now < *not_before - expected.leeway) return "the token is not valid yet";
  if (!expected.issuers.empty()) {
    const auto issuer = texts.find("iss");
    if (issuer == texts.end() || std::ranges::count(expected.issuers, issuer->second) == 0) {
      return "the token is from another issuer";
    }
  }
  if (!expected.audiences.empty() && std::ranges::find_first_of(audiences, expected.audiences) == audiences.end()) {
    return "the token is for another audience";
  }
  return "";
}

}  // namespace sluice::features::auth
