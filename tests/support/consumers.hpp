#pragma once

#include "support/harness.hpp"

namespace sluice::test {

/// Creates or changes the consumer, and issues it a key.
inline std::string new_key(const Gateway& gateway, const std::string& name, std::string settings = "{}") {
  gateway.admin("PUT", "consumers/" + name, std::move(settings));
  const Response issued = gateway.admin("POST", "consumers/" + name + "/keys");
  if (issued.status != 200) throw std::runtime_error{issued.body};
  return issued.json("/data/key");
}

inline Headers with_key(const std::string& key) { return {{"X-API-Key", key}}; }

/// Waits until a key's count in a zone is the amount. Settling does not hold up the reply.
inline AssertionResult count_becomes(const Gateway& gateway, const std::string& zone, const std::string& key,
                                     long amount) {
  std::string used;
  const auto read = [&] { return used = gateway.admin("GET", "limits/" + zone + "?key=" + key).json("/data/used"); };
  return eventually([&] { return read() == std::to_string(amount); }) ? AssertionSuccess() : AssertionFailure() << used;
}

/// Likewise for the total of a usage report, such as "tokens?key=ann".
inline AssertionResult usage_becomes(const Gateway& gateway, const std::string& report, long amount) {
  std::string total;
  const auto read = [&] { return total = gateway.admin("GET", "usage/" + report).json("/data/total"); };
  return eventually([&] { return read() == std::to_string(amount); }) ? AssertionSuccess()
                                                                      : AssertionFailure() << total;
}

}  // namespace sluice::test
