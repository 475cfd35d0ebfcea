#pragma once

#include <string>
#include <vector>

#include "support/http_message.hpp"

namespace sluice::test {

struct Row {
  int status;  ///< What nginx gives. It shows that the row tests what it was written to test.
  std::string target;
  Headers headers;
  std::string method = "GET";
  std::string body;
};

inline constexpr int no_reply = 0;

class Backend;
class HttpServer;

/// Sends both the row's request, and expects the same answer and the same requests at the backend. Gives nginx's.
Response expect_same_answer(const HttpServer& nginx, const HttpServer& gateway, const Backend& backend, const Row& row);

/// Gives Sluice and nginx the same configuration and the same requests, and expects the same answers. The upstream
/// "backend", at @BACKEND@, answers with the status in X-Status and the fields in X-Reply.
void expect_same_answers(std::string_view servers, const std::vector<Row>& rows);

}  // namespace sluice::test
