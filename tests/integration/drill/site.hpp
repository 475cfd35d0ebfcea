#pragma once

#include <map>
#include <set>

#include "support/harness.hpp"

namespace sluice::test::drill {

inline constexpr int limit = 30;
inline constexpr int budget = 1000;
inline constexpr int reservation = 10;
inline constexpr int files = 20;
inline constexpr const char* api_key = "key-of-the-drill";
inline constexpr const char* jwt_secret = "a secret of the drill, of 32 bytes or more";
inline constexpr const char* admin_token = "the-token-of-the-drill";
inline const std::vector<std::string> algorithms{"fixed_window", "sliding_log", "sliding_window", "token_bucket"};

/// What every gateway is given: directives for `http` and for the server, and the files that they name.
std::string site_zones();
std::string site_routes();
GatewayOptions site_files();

/// The application behind the gateways, and what it has seen.
class Application {
 public:
  /// Its upstreams, and its address as the collector of traces.
  std::string directives() const;

  /// How often each token has placed an order.
  std::map<std::string, int> orders() const;
  /// The documents that are at their second version.
  std::set<std::string> edited() const;
  /// The most requests with one key that have been inside /slot together.
  int most_in_a_slot() const;

  /// The real costs of each consumer's calls.
  std::map<std::string, int> spent() const;

  std::atomic<bool> breaks_replies = false;

 private:
  void serve(Call& call);
  std::string answer(const Request& request);

  mutable std::mutex mutex_;
  std::map<std::string, int> orders_;
  std::set<std::string> edited_;
  std::map<std::string, int> spent_;
  std::map<std::string, int> in_slot_;
  int most_in_a_slot_ = 0;
  Backend backend_{[this](Call& call) { serve(call); }};
};

}  // namespace sluice::test::drill
