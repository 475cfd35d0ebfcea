#pragma once

#include <map>
#include <thread>

#include "integration/drill/fleet.hpp"

namespace sluice::test::drill {

/// What the clients were told. A step is one fault, with a sale and a key for each limit of its own.
struct Records {
  struct Claim {
    int step;
    std::string user;
    std::string token;  ///< Empty if no answer came.
    bool was_confirmed = false;
  };

  std::vector<std::string> wrong_replies;
  std::map<std::string, int> right_replies;                ///< By route.
  std::map<std::pair<std::string, int>, int> admitted;     ///< By zone and step.
  std::vector<Claim> claims;                               ///< All but those that were refused.
  std::vector<std::pair<std::string, std::string>> links;  ///< Codes and their targets.
};

Request claim_request(const Records::Claim& claim);

/// Clients that use every feature in the background, until stopped, for at most an hour.
class Crowd {
 public:
  Crowd(const Fleet& fleet, unsigned seed);
  ~Crowd() { stop(); }

  const Records& stop();
  long requests() const { return started_; }

  std::atomic<int> step = 0;

 private:
  class Client;

  std::atomic<bool> stopping_ = false;
  std::atomic<long> started_ = 0;
  std::mutex mutex_;
  Records records_;
  std::vector<std::jthread> clients_;
};

}  // namespace sluice::test::drill
