#include "sluice/net/validity.hpp"

#include <ctime>

#include <openssl/x509.h>

namespace sluice {

Validity validity_of(const Certificate& certificate) {
  const auto seconds_of = [](const ASN1_TIME* time) -> std::int64_t {
    std::tm parts{};
    return ASN1_TIME_to_tm(time, &parts) == 1 ? ::timegm(&parts) : 0;
  };
  return {seconds_of(X509_get0_notBefore(certificate.get())), seconds_of(X509_get0_notAfter(certificate.get()))};
}

}  // namespace sluice
