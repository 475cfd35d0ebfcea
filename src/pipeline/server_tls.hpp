#pragma once

#include <optional>
#include <string>

#include "sluice/http/error.hpp"
#include "sluice/net/tls.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice {

// A server's `ssl_` directives.
struct ServerTls {
  enum class Verify { off, on, optional, optional_no_ca };

  // The context is null if the server has no certificate and rejects no handshake.
  std::shared_ptr<const TlsContext> context;
  bool rejects_handshake = false;
  Verify verify = Verify::off;
  // Servers that check clients alike have the same text. It is empty if this server checks none.
  std::string client_check;
};

void declare_tls_directives(Registry& registry);
// Throws ConfigError.
ServerTls read_server_tls(const Directive& server, Loader& loader);

// The error to answer with if the request's server does not accept this TLS connection.
std::optional<Error> tls_refusal(const Exchange& exchange);

}  // namespace sluice
