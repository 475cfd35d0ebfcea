#pragma once

#include <openssl/x509.h>

#include "sluice/net/x509.hpp"

namespace sluice::features::lua {

// Scripts pass a chain as OpenSSL's stack, which is what libraries such as lua-resty-openssl give too.
using CertificateStack = STACK_OF(X509);

inline std::vector<Certificate> certificates_of(const CertificateStack* stack) {
  std::vector<Certificate> chain;
  for (int i = 0; i < sk_X509_num(stack); ++i) {
    X509_up_ref(sk_X509_value(stack, i));
    chain.emplace_back(sk_X509_value(stack, i), X509_free);
  }
  return chain;
}

inline PrivateKey share_key(EVP_PKEY* key) {
  EVP_PKEY_up_ref(key);
  return {key, EVP_PKEY_free};
}

}  // namespace sluice::features::lua
