#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <vector>

#include "server/http1_stream.hpp"
#include "server/http2_connection.hpp"
#include "sluice/base/descriptor.hpp"

namespace sluice {

// The client connections of one worker, from accept to close.
class ClientConnections {
 public:
  // `on_closed` is given the number of connections that have closed.
  ClientConnections(Loop& loop, const ServerMetrics& metrics, std::function<void(std::size_t)> on_closed);
  ~ClientConnections();

  // `listener` is the address that the accepting socket is bound to.
  void add(Descriptor socket, const Endpoint& remote, const Endpoint& listener, Generation& generation);
  // Later requests use the new configuration. A connection to an address that it lacks is drained.
  void move_to(Generation& generation);
  // Requests in flight finish, and then every connection closes.
  void drain();
  bool empty() const { return busy_.empty() && idle_.empty() && closed_.empty(); }

 private:
  class Connection;
  using List = std::list<Connection>;

  bool make_room(std::size_t most);
  std::unique_ptr<Http1Stream> lend_http1();
  void take_back(std::unique_ptr<Http1Stream> http1);
  void destroy_closed();

  Loop& loop_;
  const ServerMetrics& metrics_;
  std::function<void(std::size_t)> on_closed_;
  std::vector<std::unique_ptr<Http1Stream>> spare_streams_;
  SpareHttp2Streams spare_http2_streams_{metrics_};
  Deferred sweep_;
  // Connections close a step later, after the turn's batches have gone to Redis. A client that reconnects at once then
  // finds its limits released there.
  Deferred late_sweep_;
  LogThrottle complaints_;
  List busy_;
  List idle_;  // The connection that has been idle longest is first.
  List closed_;
};

}  // namespace sluice
