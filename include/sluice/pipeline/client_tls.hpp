#pragma once

#include <string>

#include "sluice/net/tls.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice {

// A block's TLS settings for connections to a server, from directives with a common prefix such as "proxy_ssl_".
struct ClientTlsSettings : TlsSettings {
  // Throws ConfigError.
  ClientTlsSettings(const Directive& block, const std::string& prefix, Loader& loader, std::size_t largest_file);

  // The digest covers the settings and their files' contents, so that a reload picks up a renewed certificate.
  std::string digest;
};

// Reads an `ssl_conf_command` or a directive of the same form.
std::pair<std::string, std::string> read_tls_command(const Directive& command, const Loader& loader);

}  // namespace sluice
