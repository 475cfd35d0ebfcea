#include "features/auth/key_set.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::auth {
namespace {

using Json = nlohmann::json;

constexpr std::size_t max_keys = 256;
// Without a key id, each key of the token's type is tried.
constexpr int max_attempts = 8;
constexpr std::size_t least_good_secret_bits = 256;

Json listed_keys(std::string_view json) {
  Json document = Json::parse(json, nullptr, false);
  if (!document.is_object() || !(document.contains("kty") || document["keys"].is_array())) {
    throw std::runtime_error{R"(it is not a JSON Web Key Set, such as {"keys":[{"kty":"RSA","n":"...","e":"AQAB"}]})"};
  }
  if (!document.contains("kty")) return std::move(document["keys"]);
  Json listed = Json::array();
  listed.push_back(std::move(document));
  return listed;
}

}  // namespace

KeySet::KeySet(std::string_view json, bool is_published) : fingerprint_(sha256(json)) {
  const Json listed = listed_keys(json);
  if (listed.size() > max_keys) throw std::runtime_error{"it has more than 256 keys"};
  for (std::size_t i = 0; i < listed.size(); ++i) {
    try {
      std::optional<SigningKey> key = SigningKey::read(listed[i]);
      if (key && !(is_published && key->secret_bits())) keys_.push_back(std::move(*key));
    } catch (const std::runtime_error& error) {
      if (!is_published) throw std::runtime_error{fmt::format("key {} {}", i + 1, error.what())};
    }
  }
  if (keys_.empty()) {
    throw std::runtime_error{is_published ? "it has no usable public key for signatures"
                                          : "it has no signing key for an algorithm that is supported"};
  }
}

bool KeySet::has_short_secret() const {
  return std::ranges::any_of(
      keys_, [](const SigningKey& key) { return key.secret_bits() && *key.secret_bits() < least_good_secret_bits; });
}

KeySet::Verified KeySet::verify(std::string_view token) const {
  constexpr std::string_view malformed = "the token is malformed, or its algorithm is not accepted";
  if (std::ranges::count(token, '.') != 2) return {.failure = malformed};
  std::string_view rest = token;
  const Json header = parse_json(from_base64url(take_until(rest, '.')).value_or(""));
  std::optional<std::string> payload = from_base64url(take_until(rest, '.'));
  const auto algorithm = header.find("alg");
  if (!payload || algorithm == header.end() || !algorithm->is_string() || *algorithm == "none") {
    return {.failure = malformed};
  }
  if (header.contains("crit")) return {.failure = "the token needs an extension that is not supported"};
  const auto id = header.find("kid");

  int attempts = 0;
  for (const SigningKey& key : keys_) {
    const bool has_another_id = id != header.end() && id->is_string() && !key.id().empty() && *id != key.id();
    if (has_another_id || !key.is_for(algorithm->get_ref<const std::string&>())) continue;
    if (++attempts > max_attempts) break;
    if (key.verifies(token)) return {std::move(*payload)};
  }
  // An issuer may also put a new key under an old id.
  return {
      .failure = attempts > 0 ? "the token's signature is wrong" : "no key matches the token's algorithm and key id",
      .newer_keys_may_help = true};
}

}  // namespace sluice::features::auth
