#pragma once

#include <map>
#include <thread>

#include "integration/drill/fleet.hpp"

namespace sluice::test::drill {

class Clients;

/// One user, who keeps a connection to one gateway.
class Client {
 public:
  /// What `ask()` gives when the connection failed.
  static constexpr int no_reply = 599;

  Client(Clients& clients, const Fleet& fleet, std::size_t gateway, bool uses_tls, bool uses_http2, unsigned seed);

  Response ask(const Request& request);
  /// Runs `talk` on an HTTP/1 connection of its own.
  void on_new_connection(const std::function<void(HttpClient&)>& talk);
  /// A reply that is not right is wrong, unless it owns up to a failure with a status above 500.
  void judge(const std::string& route, bool is_right, const Response& response);

  /// One that no other call gives.
  std::string new_number();
  std::size_t random_below(std::size_t count) { return random_() % count; }
  int step() const;
  bool is_on_the_spared_gateway() const { return gateway_ == 0; }

 private:
  HttpClient connect(bool uses_http2) const;
  void survive(const std::string& route, const std::function<void()>& attempt);

  Clients& all_;
  std::size_t gateway_;
  bool uses_tls_;
  bool uses_http2_;
  int port_;
  std::mt19937 random_;
  std::optional<HttpClient> connection_;
};

/// What clients do with one feature, and what they were promised. A step is one fault.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Is called by many clients at once.
  virtual void act(Client& client) = 0;
  /// Is called once the clients have stopped and the fleet is whole.
  virtual void check() = 0;
};

using Workloads = std::vector<std::unique_ptr<Workload>>;

std::unique_ptr<Workload> echoes(const Fleet& fleet);
std::unique_ptr<Workload> limits(const Fleet& fleet);
std::unique_ptr<Workload> sales(const Fleet& fleet, int steps);
std::unique_ptr<Workload> baskets(const Fleet& fleet, int steps);
std::unique_ptr<Workload> budgets(const Fleet& fleet, int steps);
std::unique_ptr<Workload> links(const Fleet& fleet);
std::unique_ptr<Workload> documents(const Fleet& fleet);

/// Clients that run every workload in the background, until stopped, for at most an hour. Half of them use TLS.
class Clients {
 public:
  struct Verdicts {
    std::vector<std::string> wrong;
    std::map<std::string, int> right;  ///< By route.
    std::set<int> steps_with_a_broken_connection;
  };

  Clients(const Fleet& fleet, const Workloads& workloads, unsigned seed);
  ~Clients() { stop(); }

  const Verdicts& stop();
  long requests() const { return requests_; }
  long requests_since_a_failure() const { return requests_ - latest_failure_; }

  std::atomic<int> step = 0;

 private:
  friend class Client;

  std::atomic<bool> stopping_ = false;
  std::atomic<long> requests_ = 0;
  std::atomic<long> latest_failure_ = 0;
  std::atomic<long> numbers_ = 0;
  std::mutex mutex_;
  Verdicts verdicts_;
  std::vector<std::jthread> clients_;
};

}  // namespace sluice::test::drill
