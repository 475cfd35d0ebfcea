#pragma once

#include "support/harness.hpp"

namespace sluice::test {

/// A client of a waiting room, which keeps its cookie.
struct Visitor {
  void sign(Request& request) const {
    if (!cookie.empty()) request.headers.emplace_back("Cookie", cookie);
    request.headers.insert(request.headers.end(), headers.begin(), headers.end());
  }
  void remember(const Response& response) {
    const std::string given = response.header("Set-Cookie");
    if (given != absent) cookie = given.substr(0, given.find(';'));
  }
  Response ask(const HttpServer& gateway, Request request = {}) {
    sign(request);
    Response response = gateway.request(request);
    remember(response);
    return response;
  }
  /// "in", a position, or the label of a refusal.
  std::string visit(const HttpServer& gateway, const std::string& target = "/") {
    const Response response = ask(gateway, {"GET", target});
    if (response.status == 200) return "in";
    return response.json(response.json("/error") == "waiting" ? "/data/position" : "/error");
  }
  [[nodiscard]] bool reaches(const HttpServer& gateway, const std::string& standing) {
    return eventually([&] { return visit(gateway) == standing; });
  }

  Headers headers;
  std::string cookie;
};

}  // namespace sluice::test
