#include "sluice/upstream/tls_settings.hpp"

#include "sluice/pipeline/client_tls.hpp"
#include "sluice/upstream/settings.hpp"

namespace sluice::upstream {
namespace {

constexpr std::size_t largest_file = 64 * 1024 * 1024;

}  // namespace

void UpstreamTls::declare(Registry& registry, std::string_view prefix) {
  // "ssl_session_reuse" has no visible effect.
  for (const char* rest :
       {"ssl_verify", "ssl_verify_depth", "ssl_ciphers", "ssl_server_name", "ssl_trusted_certificate", "ssl_crl",
        "ssl_certificate", "ssl_certificate_key", "ssl_name", "ssl_session_reuse", "ssl_password_file"})
    registry.setting(directive_name(prefix, rest));
  registry.directive({directive_name(prefix, "ssl_protocols"), any_http_level, 1, 6, true});
  registry.directive({directive_name(prefix, "ssl_conf_command"), any_http_level, 2, 2, true});
}

UpstreamTls UpstreamTls::read(const Directive& block, std::string_view prefix, Loader& loader) {
  const ClientTlsSettings settings{block, std::string{prefix} + "ssl_", loader, largest_file};
  UpstreamTls tls;
  if (const Argument* given = block.inherited_value(directive_name(prefix, "ssl_name")))
    tls.name = loader.compile(*given);
  if (const Argument* sends = block.inherited_value(directive_name(prefix, "ssl_server_name")))
    tls.sends_name = sends->flag();
  tls.identity = settings.digest + (tls.sends_name ? "named" : "");
  try {
    tls.context = loader.shared<TlsContext>(
        "upstream " + tls.identity, [&] { return std::make_shared<TlsContext>(TlsContext::for_client(settings)); });
  } catch (const std::runtime_error& error) {
    block.fail(std::string{prefix} + "ssl: " + error.what());
  }
  return tls;
}

std::string name_without_port(std::string_view authority) {
  const std::optional<HostPort> server = HostPort::parse(authority, 443);
  return server ? server->host : std::string{authority};
}

}  // namespace sluice::upstream
