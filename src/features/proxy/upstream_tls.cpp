#include "features/proxy/upstream_tls.hpp"

#include "sluice/pipeline/client_tls.hpp"

namespace sluice::features::proxy {
namespace {

constexpr std::size_t largest_file = 64 * 1024 * 1024;
constexpr const char* single_settings[] = {
    "proxy_ssl_verify",      "proxy_ssl_verify_depth",        "proxy_ssl_ciphers",
    "proxy_ssl_server_name", "proxy_ssl_trusted_certificate", "proxy_ssl_crl",
    "proxy_ssl_certificate", "proxy_ssl_certificate_key"};

}  // namespace

void UpstreamTls::declare(Registry& registry) {
  for (const char* name : single_settings) registry.setting(name);
  registry.setting("proxy_ssl_name");
  registry.setting("proxy_ssl_session_reuse");  // has no effect
  registry.directive({"proxy_ssl_protocols", any_http_level, 1, 6});
}

UpstreamTls UpstreamTls::read(const Directive& block, Loader& loader) {
  const ClientTlsSettings settings{block, "proxy_ssl_", loader, largest_file};
  UpstreamTls tls;
  if (const Argument* given = block.inherited_value("proxy_ssl_name")) tls.name = loader.compile(*given);
  if (const Argument* sends = block.inherited_value("proxy_ssl_server_name")) tls.sends_name = sends->flag();
  tls.identity = settings.digest + (tls.sends_name ? "named" : "");
  try {
    tls.context = loader.shared<TlsContext>(
        "upstream " + tls.identity, [&] { return std::make_shared<TlsContext>(TlsContext::for_client(settings)); });
  } catch (const std::runtime_error& error) {
    block.fail(std::string{"proxy_ssl: "} + error.what());
  }
  return tls;
}

std::string name_without_port(std::string_view authority) {
  const std::optional<HostPort> server = HostPort::parse(authority, 443);
  return server ? server->host : std::string{authority};
}

}  // namespace sluice::features::proxy
