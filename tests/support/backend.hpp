#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "support/connection.hpp"
#include "support/http_message.hpp"

namespace sluice::test {

class Backend;

/// One request, as a backend's script sees it. The connection stays open for the next unless the script closes it.
struct Call {
  Backend& backend;
  Connection& connection;
  Request request;
  int sequence;  ///< How many requests came before this one on its connection.

  /// Sends a whole response; to HEAD, only its head.
  void reply(const Response& response);
  void send(std::string_view raw) { connection.send(raw); }
  void close() { connection.close(); }

  /// Waits for `Backend::release()`.
  void hold();
  /// Waits for something that the test does.
  void wait_until(const std::function<bool()>& condition);
  /// Says nothing until the gateway closes the connection.
  void stall();
};

using Script = std::function<void(Call&)>;

/// Answers 200 with the request's body, or with its target if it has none.
void echo(Call& call);
/// Echoes once the backend is released.
void held(Call& call);
Script replies(Response response);
Script sends(std::string raw);
Script sends_and_closes(std::string raw);

struct BackendOptions {
  std::string host = "127.0.0.1";
  int port = 0;            ///< 0 takes a free one.
  bool reads_body = true;  ///< If false, the script starts after the head and calls `read_body` itself.
  std::optional<Certificate> tls;
};

/// An HTTP server inside the test, with a thread for each connection. A malformed request fails the test.
/// Declare it after whatever its script refers to, and before the gateway.
class Backend {
 public:
  explicit Backend(Script script = echo, BackendOptions options = {});
  ~Backend();

  int port() const { return options_.port; }
  std::string address() const;
  /// `upstream NAME { server ADDRESS; }`
  std::string upstream(std::string_view name = "backend") const;

  /// The requests that have reached the script. One whose body was cut short is not among them.
  std::vector<Request> requests() const;
  Request last_request() const;
  /// Waits until `count` requests have reached the script.
  [[nodiscard]] bool receives(std::size_t count) const;
  int connections() const { return accepted_; }
  std::size_t open_connections() const;

  void release() { released_ = true; }
  /// Closes the listener and every connection.
  void stop();

 private:
  friend struct Call;

  void accept_all();
  void serve(Descriptor socket);
  void serve_requests(Connection& connection);

  Script script_;
  BackendOptions options_;
  Descriptor listener_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> released_ = false;
  std::atomic<int> accepted_ = 0;

  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::size_t open_ = 0;

  std::vector<std::thread> servers_;
  std::thread acceptor_;
};

}  // namespace sluice::test
