#include "pipeline/server_tls.hpp"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "net/ticket_keys.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/certificates.hpp"
#include "sluice/pipeline/client_tls.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

constexpr std::size_t largest_file = 64 * 1024 * 1024;
constexpr std::size_t ticket_key_size = 80;
constexpr std::size_t bytes_per_cached_session = 256;

// Reads TLS settings, and adds each to a digest that identifies the settings and the contents of their files.
class Reader {
 public:
  Reader(const Directive& server, Loader& loader) : server_(server), loader_(loader) {}

  Directives all(std::string_view name) {
    const Directives directives = server_.inherited_all(name);
    for (const Directive* directive : directives) {
      for (const Argument& word : directive->args) note(directive->name + ' ' + word.text());
    }
    return directives;
  }
  const Argument* value(std::string_view name) {
    const Directives given = all(name);
    return given.empty() ? nullptr : &(*given[0])[0];
  }
  bool has(std::string_view name) const { return server_.inherited(name) != nullptr; }

  bool flag(std::string_view name, bool otherwise) {
    const Argument* given = value(name);
    return given ? given->flag() : otherwise;
  }
  std::filesystem::path file(const Argument* name) {
    if (!name) return {};
    note(loader_.read_file(*name, largest_file));
    return loader_.input_path(*name);
  }
  void note(const std::string& text) { digest_ = sha256(digest_ + text); }
  const std::string& digest() const { return digest_; }

 private:
  const Directive& server_;
  Loader& loader_;
  std::string digest_;
};

ServerTls::Verify read_client_check(Reader& reader, TlsServerSettings& settings) {
  using Verify = ServerTls::Verify;
  const Argument* mode = reader.value("ssl_verify_client");
  const auto verify = static_cast<Verify>(mode ? mode->one_of({"off", "on", "optional", "optional_no_ca"}) : 0);
  settings.verify = verify != Verify::off;
  settings.advertised_authorities = reader.file(reader.value("ssl_client_certificate"));
  for (const auto& file : {settings.advertised_authorities, reader.file(reader.value("ssl_trusted_certificate"))}) {
    if (!file.empty()) settings.trusted.push_back(file);
  }
  if (mode && settings.verify && verify != Verify::optional_no_ca && settings.trusted.empty() &&
      reader.has("ssl_certificate")) {
    mode->fail(R"("ssl_verify_client" needs "ssl_client_certificate")", "ssl_client_certificate");
  }
  settings.revoked = reader.file(reader.value("ssl_crl"));
  const Argument* depth = reader.value("ssl_verify_depth");
  settings.verify_depth = depth ? static_cast<int>(depth->integer(0, 100)) : 1;
  return verify;
}

void read_certificates(Reader& reader, TlsServerSettings& settings) {
  const Directives chains = reader.all("ssl_certificate");
  const Directives keys = reader.all("ssl_certificate_key");
  for (std::size_t i = 0; i < chains.size(); ++i) {
    if (i >= keys.size())
      chains[i]->fail(R"(this "ssl_certificate" has no "ssl_certificate_key")", "ssl_certificate_key");
    const bool is_managed = (*chains[i])[0] == managed_certificate;
    if (is_managed != ((*keys[i])[0] == managed_certificate_key))
      chains[i]->fail("$acme_certificate and $acme_certificate_key go together");
    if (!is_managed) settings.certificates.push_back({reader.file(&(*chains[i])[0]), reader.file(&(*keys[i])[0])});
  }
}

void read_algorithms(Reader& reader, TlsServerSettings& settings, const Loader& loader) {
  settings.read_protocols(reader.all("ssl_protocols"));
  const Argument* ciphers = reader.value("ssl_ciphers");
  settings.ciphers = ciphers ? ciphers->text() : "HIGH:!aNULL:!MD5";
  settings.prefers_own_ciphers = reader.flag("ssl_prefer_server_ciphers", false);
  if (const Argument* curves = reader.value("ssl_ecdh_curve"); curves && *curves != "auto")
    settings.curves = curves->text();
  settings.dh_parameters = reader.file(reader.value("ssl_dhparam"));
  for (const Directive* command : reader.all("ssl_conf_command"))
    settings.commands.push_back(read_tls_command(*command, loader));
}

std::size_t cache_size(const Argument& cache) {
  const std::string& text = cache.text();
  if (text == "builtin") return SSL_SESSION_CACHE_MAX_SIZE_DEFAULT;
  if (text.starts_with("builtin:")) return cache.slice(8).integer(1, 100'000'000);
  if (text.starts_with("shared:")) return cache.slice(text.rfind(':') + 1).size() / bytes_per_cached_session;
  if (text != "off" && text != "none") cache.fail_expecting("off, none, builtin[:COUNT] or shared:NAME:SIZE");
  return 0;
}

void read_resumption(Reader& reader, TlsServerSettings& settings, const Loader& loader) {
  for (const Directive* caches : reader.all("ssl_session_cache")) {
    for (const Argument& cache : caches->args) settings.cached_sessions += cache_size(cache);
  }
  if (const Argument* timeout = reader.value("ssl_session_timeout")) {
    settings.session_lifetime = std::chrono::ceil<std::chrono::seconds>(timeout->duration());
  }
  if (!reader.flag("ssl_session_tickets", true)) return;
  const Argument* file = reader.value("ssl_session_ticket_key");
  settings.ticket_keys = file ? loader.read_file(*file, largest_file) : random_bytes(ticket_key_size);
  if (file && settings.ticket_keys.size() != ticket_key_size) file->fail("a ticket key must be 80 bytes");
  if (file) reader.note(settings.ticket_keys);
}

bool lacks_only_an_authority(long result) {
  return result == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT || result == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN ||
         result == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY || result == X509_V_ERR_CERT_UNTRUSTED ||
         result == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE;
}

}  // namespace

void declare_tls_directives(Registry& registry) {
  const std::vector<std::string_view> levels{"http", "server"};
  for (const auto* name : {"ssl_certificate", "ssl_certificate_key"}) registry.directive({name, levels, 1, 1, true});
  registry.directive({"ssl_protocols", levels, 1, 6, true});
  registry.directive({"ssl_session_cache", levels, 1, 2});
  registry.directive({"ssl_conf_command", levels, 2, 2, true});
  for (const auto* name :
       {"ssl_ciphers", "ssl_prefer_server_ciphers", "ssl_ecdh_curve", "ssl_dhparam", "ssl_session_timeout",
        "ssl_session_tickets", "ssl_session_ticket_key", "ssl_verify_client", "ssl_verify_depth",
        "ssl_client_certificate", "ssl_trusted_certificate", "ssl_crl", "ssl_reject_handshake", "ssl_password_file"}) {
    registry.directive({name, levels});
  }
  // These directives are accepted and have no effect.
  for (const auto* name :
       {"ssl_buffer_size", "ssl_early_data", "ssl_certificate_cache", "ssl_certificate_compression"}) {
    registry.directive({name, levels, 1, 3});
  }
}

ServerTls read_server_tls(const Directive& server, Loader& loader) {
  Reader reader{server, loader};
  TlsServerSettings settings;
  ServerTls tls{.verify = read_client_check(reader, settings)};
  if (settings.verify) tls.client_check = reader.digest();
  read_certificates(reader, settings);
  if (const Argument* file = reader.value("ssl_password_file"))
    settings.read_passwords(loader.read_file(*file, largest_file));
  read_algorithms(reader, settings, loader);
  // A renewed certificate ends the old sessions, so that clients see it.
  reader.note("session");
  settings.session_context = reader.digest();
  read_resumption(reader, settings, loader);
  // Staples belong to the context, so servers that staple differently must not share one.
  for (const char* name : {"ssl_stapling", "ssl_stapling_file", "ssl_stapling_responder"}) reader.all(name);
  tls.rejects_handshake = reader.flag("ssl_reject_handshake", false);
  if (!reader.has("ssl_certificate") && !tls.rejects_handshake) return tls;
  try {
    // Servers and reloads with the same settings share a context, and so its cache of sessions.
    tls.context = loader.shared<TlsContext>(reader.digest(), [&] {
      auto context = std::make_shared<TlsContext>(TlsContext::for_server(settings));
      if (!reader.has("ssl_session_ticket_key")) use_rotating_ticket_keys(*context);
      return context;
    });
  } catch (const std::runtime_error& error) {
    const Directive* certificate = server.inherited("ssl_certificate");
    (certificate ? *certificate : server).fail(error.what());
  }

  return tls;
}

std::optional<Error> tls_refusal(const Exchange& exchange) {
  const ConnectionInfo& connection = *exchange.connection;
  const ServerTls& wanted = exchange.routing.server->tls;
  if (exchange.parent) return std::nullopt;
  if (connection.plain_http_on_tls_port) return errors::plain_http;
  if (!connection.tls || wanted.verify == ServerTls::Verify::off) return std::nullopt;
  if (connection.client_check != wanted.client_check) {
    return Error{421, "misdirected_request", "this server checks clients' certificates, and needs its own connection"};
  }
  if (!SSL_get0_peer_certificate(connection.tls)) {
    if (wanted.verify != ServerTls::Verify::on) return std::nullopt;
    return errors::no_certificate;
  }
  const long result = SSL_get_verify_result(connection.tls);
  if (result == X509_V_OK || (wanted.verify == ServerTls::Verify::optional_no_ca && lacks_only_an_authority(result)))
    return std::nullopt;
  return errors::bad_certificate.saying(X509_verify_cert_error_string(result));
}

}  // namespace sluice
