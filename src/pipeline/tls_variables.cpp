#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "pipeline/variables.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

Variable of_session(Value (*read)(SSL*, Arena&)) {
  return {[read](Exchange& x) { return x.connection->tls ? read(x.connection->tls, x.arena) : std::nullopt; }};
}

// A connection made for one server can carry requests for another, which must not trust what it never checked.
X509* client_certificate(const Exchange& exchange) {
  const ConnectionInfo& connection = *exchange.connection;
  const bool checked_here = connection.tls && connection.client_check == exchange.routing.server->tls.client_check;
  return checked_here ? SSL_get0_peer_certificate(connection.tls) : nullptr;
}

Variable of_certificate(void (*print)(BIO*, X509*), const ByteSet& encoded = {}) {
  return {[print, encoded](Exchange& exchange) -> Value {
    X509* certificate = client_certificate(exchange);
    if (!certificate) return std::nullopt;
    const std::unique_ptr<BIO, int (*)(BIO*)> memory{BIO_new(BIO_s_mem()), BIO_free};
    print(memory.get(), certificate);
    char* start = nullptr;
    const long size = BIO_get_mem_data(memory.get(), &start);
    std::string text;
    append_percent_encoded(text, {start, static_cast<std::size_t>(size)}, encoded);
    return exchange.arena.keep(text);
  }};
}

std::string_view bytes(const unsigned char* start, unsigned size) {
  return {reinterpret_cast<const char*>(start), size};
}

void print_fingerprint(BIO* out, X509* certificate) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  X509_digest(certificate, EVP_sha1(), digest, &size);
  BIO_puts(out, to_hex(bytes(digest, size)).c_str());
}

void print_legacy_name(BIO* out, const X509_NAME* name) {
  char* text = X509_NAME_oneline(name, nullptr, 0);
  if (text) BIO_puts(out, text);
  OPENSSL_free(text);
}

void print_days_left(BIO* out, X509* certificate) {
  int days = 0;
  int seconds = 0;
  ASN1_TIME_diff(&days, &seconds, nullptr, X509_get0_notAfter(certificate));
  BIO_puts(out, std::to_string(std::max(days, 0)).c_str());
}

// Every line after the first starts with a tab.
Variable folded(Variable lines) {
  return {[read = std::move(lines.read)](Exchange& exchange) -> Value {
    std::string text;
    for (std::string_view rest = read(exchange).value_or(""); !rest.empty();)
      text.append(text.empty() ? "" : "\n\t").append(take_until(rest, '\n'));
    return text.empty() ? Value{} : exchange.arena.keep(text);
  }};
}

Value offered_ciphers(SSL* ssl, Arena& arena) {
  const STACK_OF(SSL_CIPHER)* ciphers = SSL_get_client_ciphers(ssl);
  std::string names;
  for (int i = 0; i < sk_SSL_CIPHER_num(ciphers); ++i)
    names.append(i == 0 ? "" : ":").append(SSL_CIPHER_get_name(sk_SSL_CIPHER_value(ciphers, i)));
  return arena.keep(names);
}

std::string group_name(int id) {
  if ((id & TLSEXT_nid_unknown) != 0) return fmt::format("0x{:04x}", id & 0xffff);
  return id == NID_undef ? "" : OBJ_nid2sn(id);
}

Value offered_groups(SSL* ssl, Arena& arena) {
  std::vector<int> ids(SSL_get1_groups(ssl, nullptr));
  SSL_get1_groups(ssl, ids.data());
  std::string names;
  for (const int id : ids) names.append(names.empty() ? "" : ":").append(group_name(id));
  return arena.keep(names);
}

Value client_verify(Exchange& exchange) {
  if (!exchange.connection->tls) return std::nullopt;
  if (!client_certificate(exchange)) return "NONE";
  const long result = SSL_get_verify_result(exchange.connection->tls);
  return result == X509_V_OK ? "SUCCESS" : exchange.arena.join({"FAILED:", X509_verify_cert_error_string(result)});
}

}  // namespace

void declare_tls_variables(Registry& registry) {
  registry.variable("ssl_protocol", of_session([](SSL* ssl, Arena&) -> Value { return SSL_get_version(ssl); }));
  registry.variable("ssl_cipher", of_session([](SSL* ssl, Arena&) -> Value { return SSL_get_cipher_name(ssl); }));
  registry.variable("ssl_session_reused",
                    of_session([](SSL* ssl, Arena&) -> Value { return SSL_session_reused(ssl) ? "r" : "."; }));
  registry.variable("ssl_session_id", of_session([](SSL* ssl, Arena& arena) -> Value {
                      unsigned size = 0;
                      const unsigned char* id = SSL_SESSION_get_id(SSL_get_session(ssl), &size);
                      return arena.keep(to_hex(bytes(id, size)));
                    }));
  registry.variable("ssl_server_name", of_session([](SSL* ssl, Arena&) {
                      const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
                      return name ? Value{name} : std::nullopt;
                    }));

  registry.variable("ssl_ciphers", of_session(offered_ciphers));
  registry.variable("ssl_curves", of_session(offered_groups));
  registry.variable("ssl_curve", of_session([](SSL* ssl, Arena& arena) -> Value {
                      return arena.keep(group_name(static_cast<int>(SSL_get_negotiated_group(ssl))));
                    }));
  registry.variable("ssl_alpn_protocol", of_session([](SSL* ssl, Arena&) -> Value {
                      const unsigned char* name = nullptr;
                      unsigned size = 0;
                      SSL_get0_alpn_selected(ssl, &name, &size);
                      return size == 0 ? "" : bytes(name, size);
                    }));
  // Early data is never accepted, so no request can be a replay.
  registry.variable("ssl_early_data", {[](Exchange&) { return ""; }});
  registry.variable("ssl_client_s_dn_legacy",
                    of_certificate([](BIO* out, X509* x) { print_legacy_name(out, X509_get_subject_name(x)); }));
  registry.variable("ssl_client_i_dn_legacy",
                    of_certificate([](BIO* out, X509* x) { print_legacy_name(out, X509_get_issuer_name(x)); }));
  registry.variable("ssl_client_v_remain", of_certificate(print_days_left));
  registry.variable("ssl_client_verify", {client_verify});
  registry.variable("ssl_client_fingerprint", of_certificate(print_fingerprint));
  registry.variable("ssl_client_s_dn", of_certificate([](BIO* out, X509* x) {
                      X509_NAME_print_ex(out, X509_get_subject_name(x), 0, XN_FLAG_RFC2253);
                    }));
  registry.variable("ssl_client_i_dn", of_certificate([](BIO* out, X509* x) {
                      X509_NAME_print_ex(out, X509_get_issuer_name(x), 0, XN_FLAG_RFC2253);
                    }));
  registry.variable("ssl_client_serial",
                    of_certificate([](BIO* out, X509* x) { i2a_ASN1_INTEGER(out, X509_get0_serialNumber(x)); }));
  registry.variable("ssl_client_v_start",
                    of_certificate([](BIO* out, X509* x) { ASN1_TIME_print(out, X509_get0_notBefore(x)); }));
  registry.variable("ssl_client_v_end",
                    of_certificate([](BIO* out, X509* x) { ASN1_TIME_print(out, X509_get0_notAfter(x)); }));
  const auto print_pem = [](BIO* out, X509* x) { PEM_write_bio_X509(out, x); };
  registry.variable("ssl_client_cert", folded(of_certificate(print_pem)));
  registry.variable("ssl_client_raw_cert", of_certificate(print_pem));
  registry.variable("ssl_client_escaped_cert", of_certificate(print_pem, unsafe_in::argument.with("/=")));
}

}  // namespace sluice
