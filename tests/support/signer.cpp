#include "support/signer.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

namespace sluice::test {
namespace {

const unsigned char* bytes_in(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* space_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::string padded(const BIGNUM* number, int size) {
  std::string bytes(size, '\0');
  BN_bn2binpad(number, space_in(bytes), size);
  return bytes;
}

}  // namespace

std::string base64url(std::string_view bytes) {
  std::string text(bytes.size() * 2 + 4, '\0');
  text.resize(EVP_EncodeBlock(space_in(text), bytes_in(bytes), static_cast<int>(bytes.size())));
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  std::erase(text, '=');
  return text;
}

std::string sha256_hex(std::string_view text) {
  unsigned char digest[32];
  EVP_Digest(text.data(), text.size(), digest, nullptr, EVP_sha256(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string hmac_token(std::string_view header, std::string_view claims, std::string_view secret) {
  const std::string signed_part = base64url(header) + '.' + base64url(claims);
  std::string mac(32, '\0');
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()), bytes_in(signed_part), signed_part.size(),
       space_in(mac), nullptr);
  return signed_part + '.' + base64url(mac);
}

Signer::Signer(std::string algorithm, std::string id, unsigned rsa_bits)
    : algorithm_{std::move(algorithm)},
      id_member_{id.empty() ? "" : R"(,"kid":")" + std::move(id) + '"'},
      secret_(32, '\0') {
  RAND_bytes(space_in(secret_), 32);
  if (algorithm_.starts_with("RS") || algorithm_.starts_with("PS"))
    key_ = {EVP_PKEY_Q_keygen(nullptr, nullptr, "RSA", std::size_t{rsa_bits}), EVP_PKEY_free};
  if (algorithm_.starts_with("ES")) key_ = {EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", curve().c_str()), EVP_PKEY_free};
  if (algorithm_ == "EdDSA") key_ = {EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free};
}

std::string Signer::number(const char* name, int size) const {
  BIGNUM* value = nullptr;
  EVP_PKEY_get_bn_param(key_.get(), name, &value);
  const std::string bytes = padded(value, size == 0 ? BN_num_bytes(value) : size);
  BN_free(value);
  return base64url(bytes);
}

std::string Signer::jwk() const {
  if (!key_) return fmt::format(R"({{"kty":"oct","k":"{}"{}}})", base64url(secret_), id_member_);
  if (algorithm_ == "EdDSA") {
    std::string point(32, '\0');
    std::size_t size = point.size();
    EVP_PKEY_get_raw_public_key(key_.get(), space_in(point), &size);
    return fmt::format(R"({{"kty":"OKP","crv":"Ed25519","x":"{}"{}}})", base64url(point), id_member_);
  }
  if (!algorithm_.starts_with("ES"))
    return fmt::format(R"({{"kty":"RSA","n":"{}","e":"{}"{}}})", number("n"), number("e"), id_member_);
  return fmt::format(R"({{"kty":"EC","crv":"{}","x":"{}","y":"{}"{}}})", curve(), number("qx", coordinate_size()),
                     number("qy", coordinate_size()), id_member_);
}

std::string Signer::public_pem() const {
  const std::unique_ptr<BIO, int (*)(BIO*)> memory{BIO_new(BIO_s_mem()), BIO_free};
  PEM_write_bio_PUBKEY(memory.get(), key_.get());
  std::string text(4096, '\0');
  text.resize(BIO_read(memory.get(), text.data(), static_cast<int>(text.size())));
  return text;
}

std::string Signer::sign(std::string_view claims, std::string_view more_header) const {
  const std::string header = fmt::format(R"({{"alg":"{}","typ":"JWT"{}{}}})", algorithm_, id_member_, more_header);
  if (!key_) return hmac_token(header, claims, secret_);
  const std::string signed_part = base64url(header) + '.' + base64url(claims);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(), EVP_MD_CTX_free};
  std::string signature(1024, '\0');
  std::size_t size = signature.size();
  const EVP_MD* digest = algorithm_ == "EdDSA" ? nullptr : EVP_get_digestbyname(("SHA" + algorithm_.substr(2)).c_str());
  EVP_PKEY_CTX* settings = nullptr;
  EVP_DigestSignInit(context.get(), &settings, digest, nullptr, key_.get());
  if (algorithm_.starts_with("PS")) {
    EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING);
    EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, RSA_PSS_SALTLEN_DIGEST);
  }
  EVP_DigestSign(context.get(), space_in(signature), &size, bytes_in(signed_part), signed_part.size());
  signature.resize(size);
  if (algorithm_.starts_with("ES")) {
    const unsigned char* der = bytes_in(signature);
    ECDSA_SIG* parts = d2i_ECDSA_SIG(nullptr, &der, static_cast<long>(size));
    signature = padded(ECDSA_SIG_get0_r(parts), coordinate_size()) + padded(ECDSA_SIG_get0_s(parts), coordinate_size());
    ECDSA_SIG_free(parts);
  }
  return signed_part + '.' + base64url(signature);
}

}  // namespace sluice::test
