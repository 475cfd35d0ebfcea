#pragma once

// All that a typical integration test needs.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/backend.hpp"
#include "support/gateway.hpp"
#include "support/redis_server.hpp"
#include "support/text.hpp"
#include "support/wait.hpp"

namespace sluice::test {

using namespace testing;

/// The server text of a gateway that passes everything to `Backend::upstream()`.
inline constexpr const char* proxy_all = "location / { proxy_pass http://backend; }";

/// What `Gateway::admin()` and `Gateway::metric()` need.
inline const std::string observed = " location /admin/ { admin; } location = /metrics { metrics; } ";

/// A reply that the gateway made itself, with the JSON body that all its errors share.
inline AssertionResult is_error(const Response& response, int status) {
  const auto has_text = [&](std::string_view pointer) {
    const std::string value = response.json(pointer);
    return !value.empty() && !value.starts_with("(no such value");
  };
  if (response.status == status && response.header("Content-Type").starts_with("application/json") &&
      response.json("/code") == std::to_string(status) && has_text("/error") && has_text("/msg")) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "got " << response.status << ", " << response.header("Content-Type") << ": "
                            << response.body.substr(0, 200);
}

}  // namespace sluice::test
