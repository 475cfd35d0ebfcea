#pragma once

#include <string>

#include "sluice/net/tls.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice {

// What a block says of TLS towards a server, in directives whose names share a prefix, such as "proxy_ssl_".
struct ClientTlsSettings : TlsSettings {
  // Throws ConfigError.
  ClientTlsSettings(const Directive& block, const std::string& prefix, Loader& loader, std::size_t largest_file);

  std::string digest;  // of the settings and their files' contents, so that a reload brings in a renewed certificate
};

}  // namespace sluice
