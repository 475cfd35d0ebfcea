#pragma once

#include <string>
#include <string_view>

#include "support/connection.hpp"
#include "support/http_message.hpp"

namespace sluice::test {

/// One HTTP connection. It never reconnects, so a second request on it also proves keep-alive.
class HttpClient : public Connection {
 public:
  using Connection::Connection;

  Response request(const Request& request);
  Response get(std::string target, Headers headers = {});
  Response post(std::string target, std::string body, Headers headers = {});

  /// Sends without waiting for the reply.
  void start(const Request& request) { send(serialize(request)); }
  /// The next final response; any 1xx before it is skipped. `method` tells whether it has a body.
  Response read_response(std::string_view method = "GET");
};

}  // namespace sluice::test
