#pragma once

#include <list>
#include <memory>
#include <vector>

#include "upstream/call.hpp"
#include "upstream/http2_connection.hpp"

namespace sluice::upstream {

// One worker's HTTP/2 connections to one group of servers. Requests that arrive while a connection is being opened wait
// for it, and do not each open their own.
class Http2Pool {
 public:
  // The right to open the next connection to a server. Those who wait for it are woken when this ends.
  class Opening {
   public:
    Opening(Http2Pool& pool, std::size_t server, std::string_view tls_identity);
    Opening(const Opening&) = delete;
    ~Opening();

    std::optional<Failure> failure;

   private:
    friend class Http2Pool;

    Http2Pool& pool_;
    std::size_t server_;
    std::string_view tls_identity_;
    std::vector<Completion<std::optional<Failure>>> waiters_;
  };

  explicit Http2Pool(Loop& loop) : loop_(loop) {}

  // Returns null if no matching connection has room for another request.
  template <class IsCurrent>
  std::shared_ptr<Http2Connection> find(std::size_t server, std::string_view tls_identity, IsCurrent is_current) {
    std::erase_if(connections_, [](const auto& connection) { return connection->is_retired(); });
    for (const std::shared_ptr<Http2Connection>& connection : connections_) {
      const Peer& peer = connection->peer();
      if (peer.server == server && peer.tls_identity == tls_identity && connection->has_room() && is_current(peer))
        return connection;
    }
    return nullptr;
  }
  void add(std::shared_ptr<Http2Connection> connection) { connections_.push_back(std::move(connection)); }

  // Returns false if no such connection is being opened. Otherwise `result` is given how the opening failed, if it did.
  bool wait_for_opening(std::size_t server, std::string_view tls_identity, Pending<std::optional<Failure>>& result);

 private:
  Loop& loop_;
  std::vector<std::shared_ptr<Http2Connection>> connections_;
  std::vector<Opening*> openings_;
};

}  // namespace sluice::upstream
