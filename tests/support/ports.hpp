#pragma once

namespace sluice::test {

/// A TCP port that nothing uses, and that no other test process is given until this one ends.
int free_port();

/// Whether a connection to 127.0.0.1:`port` is accepted. The server sees that connection.
bool is_listening(int port);

bool has_ipv6_loopback();

}  // namespace sluice::test
