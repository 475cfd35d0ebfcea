#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/http_client.hpp"
#include "support/ports.hpp"

namespace sluice::test {

/// What Gateway and Nginx share: a port, and short ways to ask it something. Each call opens its own connection.
class HttpServer {
 public:
  int port() const { return port_; }
  HttpClient connect(const Route& route = {}) const;

  Response request(const Request& request) const { return connect().request(request); }
  Response get(std::string target, Headers headers = {}) const;
  Response post(std::string target, std::string body, Headers headers = {}) const;
  /// The statuses of `count` GETs, one after another.
  std::vector<int> statuses(const std::string& target, int count) const;

 protected:
  /// Fills in @PORT@ and @PREFIX@.
  std::string fill_in(std::string_view text, std::string_view prefix) const;

  bool clients_prefer_http2 = false;

 private:
  int port_ = free_port();
};

}  // namespace sluice::test
