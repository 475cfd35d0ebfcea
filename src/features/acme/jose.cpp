#include "features/acme/jose.hpp"

#include <algorithm>

#include <openssl/bn.h>
#include <openssl/evp.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::acme {
namespace {

using Json = nlohmann::json;

void require(bool succeeded, const cjose_err& error) {
  if (!succeeded)
    throw std::runtime_error{std::string{"cannot use a key: "} + (error.message ? error.message : "it is not valid")};
}

const std::uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const std::uint8_t*>(text.empty() ? "" : text.data());
}

// A curve's coordinates have a fixed size, and RSA's numbers have no leading zeros.
std::string number_of(const PrivateKey& key, const char* name, int size = 0) {
  BIGNUM* found = nullptr;
  EVP_PKEY_get_bn_param(key.get(), name, &found);
  const auto number = own(found, BN_clear_free);
  if (!number) throw std::runtime_error{"the account's key must be RSA, or on P-256, P-384 or P-521"};
  std::string bytes(size == 0 ? BN_num_bytes(found) : size, '\0');
  BN_bn2binpad(found, reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  return to_base64url(bytes);
}

auto header_of(const Json& fields) {
  cjose_err error{};
  auto header = own(cjose_header_new(&error), cjose_header_release);
  require(header != nullptr, error);
  for (const auto& [name, value] : fields.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    require(
        (value.is_string() ? cjose_header_set : cjose_header_set_raw)(header.get(), name.c_str(), text.c_str(), &error),
        error);
  }
  return header;
}

}  // namespace

std::string to_base64url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::optional<std::string> from_base64url(std::string_view text) {
  std::string plain{text};
  std::ranges::replace(plain, '-', '+');
  std::ranges::replace(plain, '_', '/');
  return from_base64(plain.append((4 - plain.size() % 4) % 4, '='));
}

JoseKey::JoseKey(const PrivateKey& key) {
  const ErrorQueueGuard guard;
  if (!key) throw std::runtime_error{"the account's key is not a private key in PEM"};
  Json jwk;
  if (EVP_PKEY_is_a(key.get(), "RSA") == 1) {
    algorithm_ = "RS256";
    jwk = public_jwk_ = {{"kty", "RSA"}, {"n", number_of(key, "n")}, {"e", number_of(key, "e")}};
    jwk["d"] = number_of(key, "d");
  } else {
    const int bits = EVP_PKEY_get_bits(key.get());
    const int size = (bits + 7) / 8;
    algorithm_ = "ES" + std::to_string(std::min(bits, 512));
    jwk = public_jwk_ = {{"kty", "EC"},
                         {"crv", "P-" + std::to_string(bits)},
                         {"x", number_of(key, "qx", size)},
                         {"y", number_of(key, "qy", size)}};
    jwk["d"] = number_of(key, "priv", size);
  }
  import(jwk);
}

JoseKey JoseKey::of_secret(std::string_view secret) {
  JoseKey made;
  made.algorithm_ = "HS256";
  made.import({{"kty", "oct"}, {"k", to_base64url(secret)}});
  return made;
}

void JoseKey::import(const Json& jwk) {
  cjose_err error{};
  const std::string text = jwk.dump();
  cjose_jwk_t* key = cjose_jwk_import(text.data(), text.size(), &error);
  require(key != nullptr, error);
  key_ = {key, cjose_jwk_release};
}

// The members of a JSON object are written in order and without blanks, as the RFC demands.
std::string JoseKey::thumbprint() const { return to_base64url(sha256(public_jwk_.dump())); }

Json JoseKey::sign(Json header, std::string_view payload) const {
  const ErrorQueueGuard guard;
  cjose_err error{};
  header["alg"] = algorithm_;
  const auto signed_message =
      own(cjose_jws_sign(key_.get(), header_of(header).get(), bytes_of(payload), payload.size(), &error),
          cjose_jws_release);
  const char* compact = nullptr;
  require(signed_message && cjose_jws_export(signed_message.get(), &compact, &error), error);
  std::string_view rest = compact;
  Json flattened;
  for (const char* part : {"protected", "payload", "signature"}) flattened[part] = take_until(rest, '.');
  return flattened;
}

std::string JoseKey::seal(std::string_view text) const {
  cjose_err error{};
  const auto message = own(cjose_jwe_encrypt(key_.get(), header_of({{"alg", "dir"}, {"enc", "A256GCM"}}).get(),
                                             bytes_of(text), text.size(), &error),
                           cjose_jwe_release);
  require(message != nullptr, error);
  const std::unique_ptr<char, cjose_dealloc_fn_t> compact{cjose_jwe_export(message.get(), &error), cjose_get_dealloc()};
  require(compact != nullptr, error);
  return compact.get();
}

std::optional<std::string> JoseKey::open(std::string_view sealed) const {
  const ErrorQueueGuard guard;
  cjose_err error{};
  const auto message =
      own(sealed.empty() ? nullptr : cjose_jwe_import(sealed.data(), sealed.size(), &error), cjose_jwe_release);
  std::size_t size = 0;
  const std::unique_ptr<std::uint8_t, cjose_dealloc_fn_t> text{
      message ? cjose_jwe_decrypt(message.get(), key_.get(), &size, &error) : nullptr, cjose_get_dealloc()};
  if (!text) return std::nullopt;
  return std::string{reinterpret_cast<const char*>(text.get()), size};
}

}  // namespace sluice::features::acme
