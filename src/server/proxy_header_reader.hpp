#pragma once

#include "sluice/http/proxy_protocol.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

// Reads the PROXY protocol's header and nothing after it, so TLS can follow. The result is incomplete if the connection
// ended or the time ran out.
Task<ParsedProxyHeader> read_proxy_header(Stream& stream, Duration timeout);

}  // namespace sluice
