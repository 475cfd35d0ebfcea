#include "features/auth/claims.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"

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

// Finds a member by its dotted path. A member's name may itself contain dots, as a URL does.
const Json* member_at(const Json& object, std::string_view path) {
  if (!object.is_object()) return nullptr;
  if (const auto whole = object.find(path); whole != object.end()) return &*whole;
  for (std::size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const auto outer = object.find(path.substr(0, dot));
    if (const Json* found = outer == object.end() ? nullptr : member_at(*outer, path.substr(dot + 1))) return found;
  }
  return nullptr;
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
    if (value.is_object()) claims.objects[name] = value;
    if (name != "aud") continue;
    if (value.is_object()) return std::nullopt;
    // Iterating over a single JSON value visits that value.
    for (const Json& audience : value) claims.audiences.push_back(text_of(audience));
  }
  return claims;
}

std::optional<std::string> Claims::nested_text(std::string_view path) const {
  const Json* found = member_at(objects, path);
  return found && !found->is_null() ? std::optional{variable_text(*found)} : std::nullopt;
}

std::string_view Claims::validation_error(const ClaimRequirements& expected, double now) const {
  if (!expires) return "the token has no expiry";
  if (now >= *expires + expected.leeway_after_expiry) return "the token has expired";
  if (not_before && now < *not_before - expected.leeway_before_start) return "the token is not valid yet";
  if (!expected.issuers.empty()) {
    const auto issuer = texts.find("iss");
    if (issuer == texts.end() || std::ranges::count(expected.issuers, issuer->second) == 0) {
      return "the token is from another issuer";
    }
  }
  // A token that names an audience must be rejected by every other recipient (RFC 7519, section 4.1.3).
  if (expected.audiences.empty() && !audiences.empty() && !expected.takes_any_audience) {
    return "the token names an audience, and this route has no auth_jwt_audience";
  }
  if (!expected.audiences.empty() && std::ranges::find_first_of(audiences, expected.audiences) == audiences.end()) {
    return "the token is for another audience";
  }
  return "";
}

}  // namespace sluice::features::auth
