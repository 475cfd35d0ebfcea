#include "features/auth/key_set.hpp"

#include <cjose/cjose.h>

#include <algorithm>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <openssl/err.h>

#include "sluice/crypto.hpp"

namespace sluice::features::auth {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_keys = 256;
// Without a key id, each key of the token's type is tried.
constexpr int most_attempts = 8;
constexpr std::size_t least_rsa_bits = 2048;
constexpr std::size_t least_good_secret_bits = 256;

std::string text_at(const Json& key, const char* name) {
  const auto value = key.find(name);
  return value != key.end() && value->is_string() ? value->get<std::string>() : "";
}

// Empty for a key that is not for one of ours.
std::string_view algorithm_of(const Json& key) {
  const std::string type = text_at(key, "kty");
  std::string_view algorithm;
  if (type == "oct") algorithm = "HS256";
  if (type == "RSA") algorithm = "RS256";
  if (type == "EC" && text_at(key, "crv") == "P-256") algorithm = "ES256";
  const std::string stated = text_at(key, "alg");
  return text_at(key, "use") != "enc" && (stated.empty() || stated == algorithm) ? algorithm : "";
}

// The fields that verifying needs, and none that could nest.
std::string public_part(const Json& key) {
  Json part = Json::object();
  for (const char* name : {"kty", "k", "n", "e", "crv", "x", "y"}) {
    std::string value = text_at(key, name);
    std::erase(value, '=');
    if (!value.empty()) part[name] = value;
  }
  return part.dump();
}

}  // namespace

struct KeySet::Key {
  std::string id;
  std::string_view algorithm;
  std::size_t bits;
  std::shared_ptr<cjose_jwk_t> jwk;
};

KeySet::KeySet(std::string_view json, bool is_published) : fingerprint_(sha256(json)) {
  Json document = Json::parse(json, nullptr, false);
  if (!document.is_object() || !(document.contains("kty") || document["keys"].is_array())) {
    throw std::runtime_error{R"(it is not a JSON Web Key Set, such as {"keys":[{"kty":"RSA","n":"...","e":"AQAB"}]})"};
  }
  Json listed = Json::array();
  if (document.contains("kty")) {
    listed.push_back(std::move(document));
  } else {
    listed = std::move(document["keys"]);
  }
  if (listed.size() > most_keys) throw std::runtime_error{"it has more than 256 keys"};
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const std::string_view algorithm = algorithm_of(listed[i]);
    if (algorithm.empty()) continue;
    const std::string text = public_part(listed[i]);
    cjose_jwk_t* imported = cjose_jwk_import(text.data(), text.size(), nullptr);
    ERR_clear_error();
    if (!imported && is_published) continue;
    if (!imported) throw std::runtime_error{fmt::format("key {} is not a valid {} key", i + 1, algorithm)};
    const Key& key = keys_.emplace_back(Key{
        text_at(listed[i], "kid"), algorithm, cjose_jwk_get_keysize(imported, nullptr), {imported, cjose_jwk_release}});
    if (algorithm == "RS256" && key.bits < least_rsa_bits) {
      if (!is_published)
        throw std::runtime_error{fmt::format("key {} has {} bits, and RS256 needs 2048", i + 1, key.bits)};
      keys_.pop_back();
    }
  }
  if (keys_.empty() && !is_published) throw std::runtime_error{"it has no signing key for HS256, RS256 or ES256"};
}

KeySet::~KeySet() = default;

bool KeySet::has_short_secret() const {
  return std::ranges::any_of(keys_, [](const Key& key) { return key.bits < least_good_secret_bits; });
}

KeySet::Verified KeySet::verify(std::string_view token) const {
  const bool has_three_parts = std::ranges::count(token, '.') == 2;
  const std::unique_ptr<cjose_jws_t, void (*)(cjose_jws_t*)> jws{
      has_three_parts ? cjose_jws_import(token.data(), token.size(), nullptr) : nullptr, cjose_jws_release};
  if (!jws) return {.failure = "the token is malformed, or its algorithm is not accepted"};
  cjose_header_t* header = cjose_jws_get_protected(jws.get());
  const char* algorithm = cjose_header_get(header, "alg", nullptr);
  const char* id = cjose_header_get(header, "kid", nullptr);
  const std::unique_ptr<char, void (*)(void*)> critical{cjose_header_get_raw(header, "crit", nullptr), std::free};
  if (critical) return {.failure = "the token needs an extension that is not supported"};

  int attempts = 0;
  for (const Key& key : keys_) {
    if (!algorithm || key.algorithm != algorithm || (id && !key.id.empty() && key.id != id)) continue;
    if (++attempts > most_attempts) break;
    std::uint8_t* payload = nullptr;
    std::size_t size = 0;
    const bool holds = cjose_jws_verify(jws.get(), key.jwk.get(), nullptr) &&
                       cjose_jws_get_plaintext(jws.get(), &payload, &size, nullptr);
    // What is left in this thread's queue would be taken for a TLS connection's error.
    ERR_clear_error();
    if (holds) return {{reinterpret_cast<const char*>(payload), size}};
  }
  if (attempts > 0) return {.failure = "the token's signature is wrong"};
  return {.failure = "no key matches the token's algorithm and key id", .key_is_unknown = true};
}

}  // namespace sluice::features::auth
