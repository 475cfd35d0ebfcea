#pragma once

#include <optional>
#include <string>

#include "features/proxy/heads.hpp"
#include "features/proxy/pool.hpp"
#include "features/proxy/record.hpp"

namespace sluice::features::proxy {

struct Failure {
  enum class Kind { error, timeout, invalid_head, own };

  const Error& error() const;

  Kind kind;
  std::string cause;
  bool heard_nothing = false;  // not one byte of a reply
};

// What every attempt at one request has in common.
struct Forwarding {
  Exchange& exchange;
  const ProxySettings& settings;
  const Destination& destination;
  UpstreamPool& pool;
  Record& record;
  BodyPiece first_piece{.last = true};
  std::string_view upgrade;
  std::string_view tls_name;
  std::string_view tls_identity;
};

// One request on one connection to one server.
//
// The request goes up in a task of its own while the reply is read, since an upstream may answer before it has read
// everything. Each side reads its next piece only after writing the last, which is the back-pressure.
class Attempt {
 public:
  Attempt(const Forwarding& request, std::size_t server);
  Attempt(const Attempt&) = delete;
  ~Attempt();

  // Whether there was an idle connection. With `must_be_open`, a system call makes sure.
  bool reuse_connection(bool must_be_open);
  Task<std::optional<Failure>> connect();
  Task<std::optional<Failure>> exchange_heads();
  // Absent unless the reply broke off, or the client's request did.
  Task<std::optional<Failure>> relay_reply();

  const Response& reply() const { return connection_->reply; }
  std::string_view address() const;
  const std::optional<Error>& client_error() const { return client_error_; }

 private:
  Task<> send_request();
  bool gives_up() const { return client_error_ || (send_timed_out_ && !request_.exchange.head_sent()); }
  Task<Io> receive(std::size_t room);
  Task<> switch_protocols();
  Failure failure_of(Io result, std::string_view doing) const;

  const Forwarding& request_;
  std::size_t server_;
  std::optional<Error> client_error_;
  bool reusable_ = false;
  bool send_timed_out_ = false;
  UpstreamPool::Connection connection_;
  Task<> upload_;  // after the connection, so that it is cancelled first
};

}  // namespace sluice::features::proxy
