#include "features/proxy/upstream_tls.hpp"

#include "sluice/crypto.hpp"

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
  const auto value = [&block](std::string_view setting) {
    return block.inherited(setting) ? &(*block.inherited(setting))[0] : nullptr;
  };
  std::string digests;
  for (const char* setting : single_settings) digests += sha256(value(setting) ? value(setting)->text() : "");
  const auto file = [&](std::string_view setting) -> std::filesystem::path {
    if (!value(setting)) return {};
    digests += sha256(loader.read_file(*value(setting), largest_file));
    return loader.input_path(*value(setting));
  };

  TlsSettings settings;
  if (const Argument* verify = value("proxy_ssl_verify")) settings.verify = verify->flag();
  if (const Argument* depth = value("proxy_ssl_verify_depth")) settings.verify_depth = depth->integer(0, 100);
  if (const Argument* ciphers = value("proxy_ssl_ciphers")) settings.ciphers = ciphers->text();
  if (const Directive* protocols = block.inherited("proxy_ssl_protocols")) settings.read_protocols(*protocols);
  if (const auto trusted = file("proxy_ssl_trusted_certificate"); !trusted.empty()) settings.trusted = {trusted};
  settings.revoked = file("proxy_ssl_crl");
  const auto key = file("proxy_ssl_certificate_key");
  if (const auto chain = file("proxy_ssl_certificate"); !chain.empty())
    settings.certificates = {{chain, key.empty() ? chain : key}};

  UpstreamTls tls{.identity = sha256(digests + (settings.allows_1_2 ? "2" : "") + (settings.allows_1_3 ? "3" : ""))};
  if (const Argument* given = value("proxy_ssl_name")) tls.name = loader.compile(*given);
  if (const Argument* sends = value("proxy_ssl_server_name")) tls.sends_name = sends->flag();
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
