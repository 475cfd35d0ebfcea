#include "features/auth/signing_key.hpp"

#include <cjose/cjose.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "sluice/base/crypto.hpp"

namespace sluice::features::auth {
namespace {

using Json = nlohmann::json;
using Algorithms = std::span<const std::string_view>;

constexpr std::size_t least_rsa_bits = 2048;

std::string text_at(const Json& key, const char* name) {
  const auto value = key.find(name);
  return value != key.end() && value->is_string() ? value->get<std::string>() : "";
}

Algorithms algorithms_of_type(const std::string& type, const std::string& curve) {
  static constexpr std::string_view hmac[] = {"HS256", "HS384", "HS512"};
  static constexpr std::string_view rsa[] = {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"};
  static constexpr std::string_view ecdsa[] = {"ES256", "ES384", "ES512"};
  static constexpr std::string_view eddsa[] = {"Ed25519", "EdDSA", "Ed448"};
  if (type == "oct") return hmac;
  if (type == "RSA") return rsa;
  if (type == "EC" && curve == "P-256") return {ecdsa, 1};
  if (type == "EC" && curve == "P-384") return {ecdsa + 1, 1};
  if (type == "EC" && curve == "P-521") return {ecdsa + 2, 1};
  if (type == "OKP" && curve == "Ed25519") return {eddsa, 2};
  if (type == "OKP" && curve == "Ed448") return {eddsa + 1, 2};
  return {};
}

Algorithms algorithms_of(const Json& key) {
  if (text_at(key, "use") == "enc") return {};
  const Algorithms possible = algorithms_of_type(text_at(key, "kty"), text_at(key, "crv"));
  const std::string stated = text_at(key, "alg");
  if (stated.empty()) return possible;
  const auto found = std::ranges::find(possible, stated);
  return found == possible.end() ? Algorithms{} : Algorithms{found, 1};
}

// Returns only the string members that verification needs, so cjose never parses nested JSON.
std::string public_part(const Json& key) {
  Json part = Json::object();
  for (const char* name : {"kty", "k", "n", "e", "crv", "x", "y"}) {
    std::string value = text_at(key, name);
    std::erase(value, '=');
    if (!value.empty()) part[name] = value;
  }
  return part.dump();
}

// Clears this thread's OpenSSL error queue at the end of a scope, so that no TLS connection sees the errors as its own.
struct OpenSslErrorGuard {
  ~OpenSslErrorGuard() { ERR_clear_error(); }
};

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

bool verify_with_cjose(const cjose_jwk_t* key, std::string_view token) {
  const OpenSslErrorGuard error_guard;
  const std::unique_ptr<cjose_jws_t, void (*)(cjose_jws_t*)> jws{cjose_jws_import(token.data(), token.size(), nullptr),
                                                                 cjose_jws_release};
  return jws && cjose_jws_verify(jws.get(), key, nullptr);
}

// cjose has no Edwards curves.
bool verify_eddsa(EVP_PKEY* key, std::string_view token) {
  const OpenSslErrorGuard error_guard;
  const std::size_t dot = token.rfind('.');
  const std::optional<std::string> signature = from_base64url(token.substr(dot + 1));
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  return signature && context && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key) == 1 &&
         EVP_DigestVerify(context.get(), bytes_of(*signature), signature->size(), bytes_of(token), dot) == 1;
}

}  // namespace

std::optional<std::string> from_base64url(std::string_view text) {
  std::string standard{text};
  std::ranges::replace(standard, '-', '+');
  std::ranges::replace(standard, '_', '/');
  standard.append((4 - standard.size() % 4) % 4, '=');
  return from_base64(standard);
}

std::optional<SigningKey> SigningKey::read(const Json& key) {
  const OpenSslErrorGuard error_guard;
  SigningKey read;
  read.id_ = text_at(key, "kid");
  read.algorithms_ = algorithms_of(key);
  if (read.algorithms_.empty()) return std::nullopt;
  const std::string type = text_at(key, "kty");
  const std::string invalid = fmt::format("is not a valid {} key", read.algorithms_.front());
  if (type == "OKP") {
    const std::string point = from_base64url(text_at(key, "x")).value_or("");
    const int curve = text_at(key, "crv") == "Ed448" ? EVP_PKEY_ED448 : EVP_PKEY_ED25519;
    const std::shared_ptr<EVP_PKEY> imported{EVP_PKEY_new_raw_public_key(curve, nullptr, bytes_of(point), point.size()),
                                             EVP_PKEY_free};
    if (!imported) throw std::runtime_error{invalid};
    read.verify_ = [imported](std::string_view token) { return verify_eddsa(imported.get(), token); };
    return read;
  }
  const std::string text = public_part(key);
  cjose_jwk_t* const raw = cjose_jwk_import(text.data(), text.size(), nullptr);
  if (!raw) throw std::runtime_error{invalid};
  const std::shared_ptr<cjose_jwk_t> imported{raw, cjose_jwk_release};
  const std::size_t bits = cjose_jwk_get_keysize(raw, nullptr);
  if (type == "RSA" && bits < least_rsa_bits) {
    throw std::runtime_error{fmt::format("has {} bits, and {} needs 2048", bits, read.algorithms_.front())};
  }
  if (type == "oct") read.secret_bits_ = bits;
  read.verify_ = [imported](std::string_view token) { return verify_with_cjose(imported.get(), token); };
  return read;
}

bool SigningKey::is_for(std::string_view algorithm) const { return std::ranges::count(algorithms_, algorithm) > 0; }

}  // namespace sluice::features::auth
