#pragma once

#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/connection.hpp"

namespace sluice::test {

/// Fields in the order of the wire, with repeats kept apart.
using Headers = std::vector<std::pair<std::string, std::string>>;
using BodySink = std::function<void(std::string_view)>;

/// What `header()` gives for a missing field, so that a test tells it from an empty one.
inline constexpr const char* absent = "(absent)";

std::vector<std::string> header_values(const Headers& headers, std::string_view name);
/// The value of a field, or `absent`. Repeats are joined by a line feed, so they never pass for one value.
std::string header_value(const Headers& headers, std::string_view name);

struct Request {
  std::string method = "GET";
  std::string target = "/";
  Headers headers;
  std::string body;
  std::string version = "HTTP/1.1";
  Headers trailers;  ///< Of a received request only.

  std::string header(std::string_view name) const { return header_value(headers, name); }
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
  Headers trailers;  ///< Of a received response only.

  std::string header(std::string_view name) const { return header_value(headers, name); }
  /// The value at a JSON pointer in the body; see `json_at`.
  std::string json(std::string_view pointer) const;
};

// For GoogleTest's failure messages.
void PrintTo(const Request& request, std::ostream* out);
void PrintTo(const Response& response, std::ostream* out);

/// The message's bytes. Host and Content-Length are added where they are needed and missing.
std::string serialize(const Request& request);
std::string serialize(const Response& response);
/// One chunk of a chunked body. Empty `data` makes the last chunk.
std::string chunk(std::string_view data);

// The readers take only what RFC 9112 lets a sender write. They throw ProtocolError for anything else, and
// ConnectionClosed for a message that is cut short.
Request read_request_head(Connection& connection);
Response read_response_head(Connection& connection);
/// Passes the body to `sink` as it arrives, or with no sink stores it in the message.
void read_body(Connection& connection, Request& request, const BodySink& sink = {});
void read_body(Connection& connection, Response& response, const BodySink& sink = {});

}  // namespace sluice::test
