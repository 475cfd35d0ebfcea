#include "sluice/net/x509.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

namespace sluice {
namespace {

auto reader_of(std::string_view text) {
  return own(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_vfree);
}

}  // namespace

ErrorQueueGuard::~ErrorQueueGuard() { ERR_clear_error(); }

bool TlsIdentity::apply_to(SSL* connection) const {
  const ErrorQueueGuard guard;
  const auto rest = own<STACK_OF(X509)>(sk_X509_new_null(), [](STACK_OF(X509) * stack) { sk_X509_free(stack); });
  for (std::size_t i = 1; i < chain.size(); ++i) sk_X509_push(rest.get(), chain[i].get());
  return !chain.empty() && SSL_use_cert_and_key(connection, chain[0].get(), key.get(), rest.get(), 1) == 1;
}

std::vector<Certificate> read_certificates(std::string_view pem) {
  const ErrorQueueGuard guard;
  const auto input = reader_of(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr))
    certificates.emplace_back(next, X509_free);
  return certificates;
}

PrivateKey read_private_key(std::string_view pem, const std::string& pass_phrase) {
  const ErrorQueueGuard guard;
  return {PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, nullptr, const_cast<char*>(pass_phrase.c_str())),
          EVP_PKEY_free};
}

}  // namespace sluice
