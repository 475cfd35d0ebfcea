#include <stdexcept>
#include <system_error>

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "sluice/tls.hpp"

namespace sluice {
namespace {

void require(long result, std::string_view what) {
  const unsigned long code = ERR_peek_error();
  ERR_clear_error();
  if (result == 1) return;
  const char* reason = ERR_reason_error_string(code);
  const std::string cause = ERR_SYSTEM_ERROR(code) ? std::generic_category().message(ERR_GET_REASON(code))
                            : reason               ? reason
                                                   : "it is not valid";
  throw std::runtime_error{fmt::format("cannot use {}: {}", what, cause)};
}

std::shared_ptr<SSL_CTX> new_context(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> context{SSL_CTX_new(method), SSL_CTX_free};
  require(context ? 1 : 0, "OpenSSL");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // HTTP and RESP frame their own messages, and many peers close without saying so.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context.get(), 1);
  // OpenSSL would otherwise ask the terminal for an encrypted key's pass phrase.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  return context;
}

void use_certificate(SSL_CTX* context, const std::filesystem::path& certificate, const std::filesystem::path& key) {
  require(SSL_CTX_use_certificate_chain_file(context, certificate.c_str()), "the certificate");
  require(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "the certificate's key");
  require(SSL_CTX_check_private_key(context), "the certificate's key");
}

}  // namespace

TlsContext TlsContext::for_client(const TlsClientSettings& settings) {
  TlsContext made;
  made.context_ = new_context(TLS_client_method());
  SSL_CTX* context = made.native();
  if (settings.verify) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    require(settings.trusted.empty() ? SSL_CTX_set_default_verify_paths(context)
                                     : SSL_CTX_load_verify_file(context, settings.trusted.c_str()),
            "the trusted certificates");
  }
  if (!settings.certificate.empty()) {
    use_certificate(context, settings.certificate, settings.key.empty() ? settings.certificate : settings.key);
  }
  return made;
}

}  // namespace sluice
