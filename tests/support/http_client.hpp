#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "support/connection.hpp"
#include "support/http2_endpoint.hpp"
#include "support/http_message.hpp"

namespace sluice::test {

/// Whether $SLUICE_TEST_HTTP2 is set. Every Gateway then has `http2 on`, and its clients prefer HTTP/2.
bool tests_prefer_http2();

/// One HTTP connection. It never reconnects, so a second request on it also proves keep-alive.
class HttpClient : public Connection {
 public:
  using Connection::Connection;

  Response request(const Request& request);
  Response get(std::string target, Headers headers = {});
  Response post(std::string target, std::string body, Headers headers = {});

  /// Sends without waiting for the reply.
  void start(const Request& request);
  /// The next final response; any 1xx before it is skipped. `method` tells whether it has a body.
  Response read_response(std::string_view method = "GET");

  /// From here on, the connection speaks HTTP/2.
  void use_http2() { http2_.emplace().open(*this); }

  /// Makes it speak HTTP/2 if its first use is a `request()` without TLS that HTTP/2 can express.
  bool prefers_http2 = false;

 private:
  std::optional<Http2Endpoint> http2_;
  std::deque<std::uint32_t> started_;
};

}  // namespace sluice::test
