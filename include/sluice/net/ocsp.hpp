#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/base/clock.hpp"
#include "sluice/net/x509.hpp"

// OCSP's messages, as in RFC 6960. Nothing here does I/O.
namespace sluice::ocsp {

// Returns null if none of the candidates has issued the certificate.
Certificate find_issuer(const Certificate& certificate, const std::vector<Certificate>& candidates);
// The URL of the responder that the certificate names, or empty text.
std::string responder_of(const Certificate& certificate);

std::string make_request(const Certificate& certificate, const Certificate& issuer);

struct CheckedResponse {
  std::string
      failure;  // This is empty if the issuer vouches for the response, and it says that the certificate is good.
  bool is_revoked = false;
  Duration valid_for{};
};
CheckedResponse check_response(std::string_view response, const Certificate& certificate, const Certificate& issuer);

}  // namespace sluice::ocsp
