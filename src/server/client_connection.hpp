#pragma once

#include "server/generation.hpp"
#include "sluice/net/stream.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// A client connection, as the protocol that serves it sees it.
class ClientConnection {
 public:
  virtual ~ClientConnection() = default;
  // Ends the connection, and cancels its requests, once the caller has returned.
  virtual void close() = 0;
  // An idle connection has no complete request, and may be closed to make room for another connection.
  virtual void set_idle(bool idle) = 0;

  // Prepares an exchange for a request that starts now, and returns the pin that keeps its configuration.
  Generation::Pin begin_request(Exchange& exchange) {
    ++info.requests;
    exchange.worker = &*generation;
    exchange.connection = &info;
    exchange.routing.server = &hosts->default_server();
    exchange.routing.route = &exchange.routing.server->route;
    exchange.client = {info.remote.address, info.remote.port, info.remote_text};
    exchange.started = Clock::now();
    return Generation::Pin{*generation};
  }

  Stream stream;
  ConnectionInfo info;
  // The next request uses this configuration, and these servers of it.
  Generation::Pin generation;
  const VirtualHosts* hosts = nullptr;
  bool closing = false;  // The connection takes no more requests after those in flight.
};

}  // namespace sluice
