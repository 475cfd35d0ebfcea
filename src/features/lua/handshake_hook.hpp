#pragma once

#include "features/lua/bound_script.hpp"
#include "sluice/pipeline/tls_hook.hpp"

namespace sluice::features::lua {

// Makes the hook of ssl_client_hello_by_lua or ssl_certificate_by_lua.
std::shared_ptr<const TlsHook> make_handshake_hook(BoundScript bound);

}  // namespace sluice::features::lua
