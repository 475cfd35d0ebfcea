#pragma once

#include "sluice/net/tls.hpp"

namespace sluice {

// Has a server's session tickets sealed with keys that this process makes. A key seals tickets for as long as a session
// lasts, and is erased once they have all expired, so that whoever learns the keys cannot read older sessions.
void use_rotating_ticket_keys(const TlsContext& context);

}  // namespace sluice
