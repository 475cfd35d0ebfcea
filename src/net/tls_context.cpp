#include <stdexcept>
#include <system_error>

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "net/tls_session.hpp"
#include "sluice/base/text.hpp"
#include "sluice/net/tls.hpp"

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

std::shared_ptr<SSL_CTX> new_context(const SSL_METHOD* method, const TlsSettings& settings) {
  std::shared_ptr<SSL_CTX> context{SSL_CTX_new(method), SSL_CTX_free};
  require(context ? 1 : 0, "OpenSSL");
  SSL_CTX_set_min_proto_version(context.get(), settings.allows_1_2 ? TLS1_2_VERSION : TLS1_3_VERSION);
  SSL_CTX_set_max_proto_version(context.get(), settings.allows_1_3 ? TLS1_3_VERSION : TLS1_2_VERSION);
  if (!settings.ciphers.empty())
    require(SSL_CTX_set_cipher_list(context.get(), settings.ciphers.c_str()), "the ciphers");
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(),
                   SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context.get(), 1);

  return context;
}

// Without a callback, OpenSSL would ask the terminal for an encrypted key's pass phrase.
int use_key(SSL_CTX* context, const std::filesystem::path& key, const std::string& password) {
  ERR_clear_error();
  SSL_CTX_set_default_passwd_cb(context, [](char* space, int size, int, void* given) {
    return given ? static_cast<int>(static_cast<const std::string*>(given)->copy(space, size)) : 0;
  });
  SSL_CTX_set_default_passwd_cb_userdata(context, const_cast<std::string*>(&password));
  const int result = SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM);
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);
  return result;
}

void read_files(SSL_CTX* context, const TlsSettings& settings) {
  for (const auto& [chain, key] : settings.certificates) {
    require(SSL_CTX_use_certificate_chain_file(context, chain.c_str()), "the certificate");
    int result = use_key(context, key, "");
    for (const std::string& password : settings.passwords) {
      if (result != 1) result = use_key(context, key, password);
    }
    require(result, "the certificate's key");
    require(SSL_CTX_check_private_key(context), "the certificate's key");
  }
  for (const auto& file : settings.trusted)
    require(SSL_CTX_load_verify_file(context, file.c_str()), "the trusted certificates");
  if (!settings.revoked.empty()) {
    require(SSL_CTX_load_verify_file(context, settings.revoked.c_str()), "the revocation list");
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
  }
  if (settings.verify_depth) SSL_CTX_set_verify_depth(context, *settings.verify_depth);
}

void read_dh_parameters(SSL_CTX* context, const std::filesystem::path& file) {
  const std::unique_ptr<BIO, int (*)(BIO*)> input{BIO_new_file(file.c_str(), "r"), BIO_free};
  EVP_PKEY* parameters = input ? PEM_read_bio_Parameters(input.get(), nullptr) : nullptr;
  const int result = parameters ? SSL_CTX_set0_tmp_dh_pkey(context, parameters) : 0;
  if (result != 1) EVP_PKEY_free(parameters);
  require(result, "the DH parameters");
}

void run_commands(SSL_CTX* context, const TlsSettings& settings, unsigned role) {
  const std::unique_ptr<SSL_CONF_CTX, void (*)(SSL_CONF_CTX*)> commands{SSL_CONF_CTX_new(), SSL_CONF_CTX_free};
  SSL_CONF_CTX_set_flags(commands.get(), SSL_CONF_FLAG_FILE | SSL_CONF_FLAG_CERTIFICATE | role);
  SSL_CONF_CTX_set_ssl_ctx(commands.get(), context);
  for (const auto& [name, value] : settings.commands) {
    require(SSL_CONF_cmd(commands.get(), name.c_str(), value.c_str()) > 0 ? 1 : 0, "an ssl_conf_command");
  }
  require(SSL_CONF_CTX_finish(commands.get()), "the commands");
}

std::string fingerprint(const X509& certificate) {
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  X509_digest(&certificate, EVP_sha1(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return digest;
}

Staples& enable_stapling(SSL_CTX* context) {
  static const int slot = SSL_CTX_get_ex_new_index(
      0, nullptr, nullptr, nullptr,
      [](void*, void* staples, CRYPTO_EX_DATA*, int, long, void*) { delete static_cast<Staples*>(staples); });
  int (*const on_status_request)(SSL*, void*) = [](SSL* ssl, void* staples) {
    // A response that was set while the handshake was paused is kept.
    if (unsigned char* given = nullptr; SSL_get_tlsext_status_ocsp_resp(ssl, &given) > 0) return SSL_TLSEXT_ERR_OK;
    const X509* certificate = SSL_get_certificate(ssl);
    const std::string response = certificate ? static_cast<Staples*>(staples)->find(*certificate) : "";
    void* copy = response.empty() ? nullptr : OPENSSL_memdup(response.data(), response.size());
    if (!copy) return SSL_TLSEXT_ERR_NOACK;
    SSL_set_tlsext_status_ocsp_resp(ssl, copy, static_cast<long>(response.size()));
    return SSL_TLSEXT_ERR_OK;
  };
  auto* const staples = new Staples;
  SSL_CTX_set_ex_data(context, slot, staples);
  SSL_CTX_set_tlsext_status_cb(context, on_status_request);
  SSL_CTX_set_tlsext_status_arg(context, staples);
  return *staples;
}

void allow_resumption(SSL_CTX* context, const TlsServerSettings& settings) {
  SSL_CTX_set_session_id_context(context, reinterpret_cast<const unsigned char*>(settings.session_context.data()),
                                 settings.session_context.size());
  SSL_CTX_set_timeout(context, settings.session_lifetime.count());
  SSL_CTX_set_session_cache_mode(context, settings.cached_sessions > 0 ? SSL_SESS_CACHE_SERVER : SSL_SESS_CACHE_OFF);
  SSL_CTX_sess_set_cache_size(context, static_cast<long>(settings.cached_sessions));
  if (std::string keys = settings.ticket_keys; keys.empty()) {
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  } else {
    require(SSL_CTX_set_tlsext_ticket_keys(context, keys.data(), static_cast<long>(keys.size())), "the ticket key");
  }
}

}  // namespace

// Old configurations may name versions before TLS 1.2. Those names are accepted, but the versions are never used.
void TlsSettings::read_protocols(Directives directives) {
  if (directives.empty()) return;
  allows_1_2 = allows_1_3 = false;
  for (const Directive* directive : directives) {
    for (const Argument& name : directive->args) {
      const std::size_t version = name.one_of({"TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1", "SSLv3", "SSLv2"});
      allows_1_3 = allows_1_3 || version == 0;
      allows_1_2 = allows_1_2 || version == 1;
    }
  }
  if (!allows_1_2 && !allows_1_3) directives[0]->fail('"' + directives[0]->name + "\" must include TLSv1.2 or TLSv1.3");
}

void TlsSettings::read_passwords(std::string_view lines) {
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.empty()) passwords.emplace_back(line);
  }
}

void Staples::set(const X509& certificate, std::string response, Instant expiry) {
  const std::lock_guard lock{mutex_};
  responses_[fingerprint(certificate)] = {std::move(response), expiry};
}

std::string Staples::find(const X509& certificate) const {
  const std::lock_guard lock{mutex_};
  const auto found = responses_.empty() ? responses_.end() : responses_.find(fingerprint(certificate));
  return found != responses_.end() && Clock::now() < found->second.second ? found->second.first : "";
}

TlsContext TlsContext::for_client(const TlsSettings& settings) {
  TlsContext made;
  made.context_ = new_context(TLS_client_method(), settings);
  read_files(made.native(), settings);
  run_commands(made.native(), settings, SSL_CONF_FLAG_CLIENT);
  if (!settings.verify) return made;
  SSL_CTX_set_verify(made.native(), SSL_VERIFY_PEER, nullptr);
  if (settings.trusted.empty()) require(SSL_CTX_set_default_verify_paths(made.native()), "the system's authorities");
  return made;
}

TlsContext TlsContext::for_server(const TlsServerSettings& settings) {
  TlsContext made;
  made.context_ = new_context(TLS_server_method(), settings);
  // HTTP requests carry their own framing, and many clients close without sending close_notify.
  SSL_CTX_set_options(made.native(), SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX* context = made.native();
  read_files(context, settings);
  // The authorities that vouch for clients are no part of the server's own chain.
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
  if (settings.verify) SSL_CTX_set_verify(context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  if (settings.verify && !settings.advertised_authorities.empty()) {
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(settings.advertised_authorities.c_str()));
  }
  if (!settings.dh_parameters.empty()) read_dh_parameters(context, settings.dh_parameters);
  if (!settings.curves.empty()) require(SSL_CTX_set1_groups_list(context, settings.curves.c_str()), "the curves");
  if (settings.prefers_own_ciphers) SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
  allow_resumption(context, settings);
  made.session_context_ = settings.session_context;
  run_commands(context, settings, SSL_CONF_FLAG_SERVER);
  made.staples_ = &enable_stapling(context);
  TlsSession::enable_sni_and_alpn(context);
  return made;
}

}  // namespace sluice
