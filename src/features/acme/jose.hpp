// Signing and encrypting with cjose. The functions throw std::runtime_error.
#pragma once

#include <cjose/cjose.h>

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "sluice/net/x509.hpp"

namespace sluice::features::acme {

std::string to_base64url(std::string_view bytes);
std::optional<std::string> from_base64url(std::string_view text);

class JoseKey {
 public:
  // The key must be RSA, or on P-256, P-384 or P-521.
  explicit JoseKey(const PrivateKey& key);
  static JoseKey of_secret(std::string_view secret);

  const nlohmann::json& public_jwk() const { return public_jwk_; }
  // This is the digest of RFC 7638.
  std::string thumbprint() const;
  // Returns a JWS in its flattened JSON form. The header is given its `alg` here.
  nlohmann::json sign(nlohmann::json header, std::string_view payload) const;
  // These two need a secret of 32 bytes. open() gives nothing for text that was sealed with another, or was changed.
  std::string seal(std::string_view text) const;
  std::optional<std::string> open(std::string_view sealed) const;

 private:
  JoseKey() = default;
  void import(const nlohmann::json& jwk);

  std::shared_ptr<cjose_jwk_t> key_;
  std::string algorithm_;
  nlohmann::json public_jwk_;
};

}  // namespace sluice::features::acme
