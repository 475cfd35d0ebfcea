#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_pkey_st;

namespace sluice::test {

std::string base64url(std::string_view bytes);
std::string sha256_hex(std::string_view text);
/// A token whose signature is the HMAC-SHA256 under `secret`, whatever its header says.
std::string hmac_token(std::string_view header, std::string_view claims, std::string_view secret);

/// Makes tokens with a new key, through OpenSSL alone, so that it shares no code with what verifies them.
class Signer {
 public:
  /// HS256, EdDSA, or RS, PS or ES with 256, 384 or 512.
  explicit Signer(std::string algorithm, std::string id = "", unsigned rsa_bits = 2048);

  std::string jwk() const;
  std::string jwks() const { return R"({"keys":[)" + jwk() + "]}"; }
  std::string public_pem() const;
  /// `more_header` is JSON members, each after a comma.
  std::string sign(std::string_view claims, std::string_view more_header = "") const;

 private:
  std::string number(const char* name, int size = 0) const;

  int coordinate_size() const { return algorithm_ == "ES256" ? 32 : algorithm_ == "ES384" ? 48 : 66; }
  std::string curve() const { return algorithm_ == "ES512" ? "P-521" : "P-" + algorithm_.substr(2); }

  std::string algorithm_;
  std::string id_member_;
  std::string secret_;
  std::shared_ptr<evp_pkey_st> key_;
};

}  // namespace sluice::test
