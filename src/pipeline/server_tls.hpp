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

  std::shared_ptr<const TlsContext> context;  // null if it has no certificate and rejects no handshake
  bool rejects_handshake = false;
  Verify verify = Verify::off;
  std::string client_check;  // the same for servers that check clients alike; empty if it does not
};

void declare_tls_directives(Registry& registry);
// Throws ConfigError.
ServerTls read_server_tls(const Directive& server, Loader& loader);

// Why the request's server will not take it over this connection, if it will not.
std::optional<Error> tls_refusal(const Exchange& exchange);

}  // namespace sluice
