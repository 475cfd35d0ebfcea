#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/handover.hpp"
#include "sluice/base/address.hpp"
#include "sluice/base/log.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

struct ListenSettings {
  Endpoint endpoint;
  std::string shown;  // Messages use this name.
  int backlog = 4096;
  int receive_buffer = 0;  // For this and the next two, 0 keeps the system's value.
  int send_buffer = 0;
  int fast_open_queue = 0;
  bool ipv6_only = true;
  bool is_private = false;  // Only the owner may connect to a private Unix socket.
  // These are TCP keep-alive's idle seconds, seconds between probes, and number of probes. 0 keeps the system's value.
  std::optional<std::array<int, 3>> keepalive;
};

// A bound socket. It is shared by the threads that accept from it, and kept across reloads and upgrades with its
// backlog.
class Listener {
 public:
  // Throws std::system_error.
  explicit Listener(const ListenSettings& settings);
  ~Listener();

  const Endpoint& endpoint() const { return endpoint_; }
  int descriptor() const { return socket_.get(); }

 private:
  Endpoint endpoint_;
  Descriptor socket_;
  handover::Offer offer_;
};

// Accepts from a listener on one loop, for as long as it lives.
class Acceptor {
 public:
  using OnConnection = std::function<void(Descriptor socket, const Endpoint& remote)>;

  Acceptor(Loop& loop, std::shared_ptr<Listener> listener, OnConnection on_connection);
  ~Acceptor();

  // Accepts the waiting connections. Returns false if the process has run out of descriptors or memory.
  bool accept_waiting();

 private:
  struct Socket;

  void watch();

  std::shared_ptr<Listener> listener_;
  OnConnection on_connection_;
  std::shared_ptr<Socket> socket_;
  Timer back_off_;
  LogThrottle complaints_;
};

}  // namespace sluice
