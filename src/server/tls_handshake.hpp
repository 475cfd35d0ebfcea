#pragma once

#include "server/client_connection.hpp"

namespace sluice {

// Performs a connection's TLS handshake, with the hooks of the server that the client names. Gives Io::closed if a hook
// has said that the connection ends here.
Task<Io> accept_tls(ClientConnection& connection, Duration timeout);

}  // namespace sluice
