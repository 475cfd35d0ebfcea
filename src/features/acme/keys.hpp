// Keys, certificate requests and challenge certificates. The functions throw std::runtime_error.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sluice/net/x509.hpp"

namespace sluice::features::acme {

struct KeyType {
  // Parses a text such as "ecdsa:256" or "rsa".
  static std::optional<KeyType> parse(std::string_view text);
  std::string text() const { return (is_rsa ? "rsa:" : "ecdsa:") + std::to_string(bits); }

  bool is_rsa = false;
  int bits = 256;
};

// Returns the key as PEM. Making an RSA key takes long.
std::string generate_key(KeyType type);
// Returns the request as DER. An identifier is a host's name or an IP address.
std::string make_certificate_request(const PrivateKey& key, const std::vector<std::string>& identifiers,
                                     bool has_common_name);
// Returns the certificate that answers a TLS-ALPN-01 challenge, as RFC 8737 describes it.
TlsIdentity make_challenge_identity(const std::string& identifier, std::string_view key_authorization);
bool key_fits(const Certificate& certificate, const PrivateKey& key);
std::string issuer_common_name(const Certificate& certificate);

}  // namespace sluice::features::acme
