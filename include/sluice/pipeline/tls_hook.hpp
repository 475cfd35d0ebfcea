#pragma once

#include <any>

#include "sluice/net/stream.hpp"
#include "sluice/pipeline/exchange_parts.hpp"
#include "sluice/pipeline/worker.hpp"

namespace sluice {

// A client's TLS handshake, while it is paused.
struct TlsHandshake {
  Stream& stream;
  ConnectionInfo& connection;
  Worker& worker;
  std::string server_name;  // This is the SNI name in lower case, or empty.
  std::any script_state;    // This lasts until the handshake ends.
  bool closes_afterwards = false;
};

// Runs at one TlsStep. It is immutable and shared by all workers.
class TlsHook {
 public:
  virtual ~TlsHook() = default;
  // Gives false to refuse the handshake.
  virtual Task<bool> run(TlsHandshake& handshake) const = 0;
};

}  // namespace sluice
