#include "support/http_message.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <ostream>

#include <fmt/format.h>

#include "support/json.hpp"
#include "support/text.hpp"

namespace sluice::test {
namespace {

void require(bool holds, std::string_view fault, std::string_view text) {
  if (!holds) throw ProtocolError{fmt::format("{}: {}", fault, text.substr(0, 200))};
}

bool is_token(std::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("!#$%&'*+-.^_`|~", {&c, 1});
  });
}

bool has_controls(std::string_view text) {
  return std::any_of(text.begin(), text.end(), [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; });
}

std::uint64_t parse_number(std::string_view text, int base) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  require(error == std::errc{} && end == text.data() + text.size(), "not a number", text);
  return value;
}

bool has(const Headers& headers, std::string_view name) { return !header_values(headers, name).empty(); }
bool is_framed(const Headers& headers) { return has(headers, "Content-Length") || has(headers, "Transfer-Encoding"); }
bool allows_body(int status) { return status >= 200 && status != 204 && status != 304; }

Headers read_fields(Connection& connection) {
  Headers fields;
  for (std::string line = connection.read_line(); !line.empty(); line = connection.read_line()) {
    const auto colon = line.find(':');
    require(colon != std::string::npos && is_token(line.substr(0, colon)) && !has_controls(line), "bad field", line);
    std::string value = line.substr(colon + 1);
    value.erase(0, value.find_first_not_of(" \t"));
    value.erase(value.find_last_not_of(" \t") + 1);
    fields.emplace_back(line.substr(0, colon), value);
  }
  return fields;
}

void check_framing(const Headers& headers) {
  const std::string coding = header_value(headers, "Transfer-Encoding");
  const std::string length = header_value(headers, "Content-Length");
  require(coding == absent || coding == "chunked", "bad Transfer-Encoding", coding);
  require(coding == absent || length == absent, "Content-Length beside Transfer-Encoding", length);
  if (length != absent) parse_number(length, 10);
}

void read_counted(Connection& connection, std::uint64_t left, const BodySink& sink) {
  while (left > 0) {
    const std::string piece = connection.read_some(left);
    if (piece.empty()) throw ConnectionClosed{fmt::format("the body is cut {} bytes short", left)};
    left -= piece.size();
    sink(piece);
  }
}

/// Returns the trailers.
Headers read_framed(Connection& connection, const Headers& headers, const BodySink& sink) {
  if (has(headers, "Content-Length")) {
    read_counted(connection, parse_number(header_value(headers, "Content-Length"), 10), sink);
    return {};
  }
  while (const std::uint64_t size = parse_number(connection.read_line(), 16)) {
    read_counted(connection, size, sink);
    const std::string rest = connection.read_line();
    require(rest.empty(), "a chunk is longer than its size", rest);
  }
  return read_fields(connection);
}

BodySink or_append(const BodySink& sink, std::string& body) {
  if (sink) return sink;
  return [&body](std::string_view piece) { body += piece; };
}

std::string finish(std::string text, const Headers& headers, std::string_view body) {
  for (const auto& [name, value] : headers) text += fmt::format("{}: {}\r\n", name, value);
  return text.append("\r\n").append(body);
}

}  // namespace

std::vector<std::string> header_values(const Headers& headers, std::string_view name) {
  std::vector<std::string> values;
  const std::string wanted = lowercase(name);
  for (const auto& [field, value] : headers) {
    if (field.size() == wanted.size() && lowercase(field) == wanted) values.push_back(value);
  }
  return values;
}

std::string header_value(const Headers& headers, std::string_view name) {
  const auto values = header_values(headers, name);
  return values.empty() ? absent : fmt::format("{}", fmt::join(values, "\n"));
}

std::string Response::json(std::string_view pointer) const { return json_at(body, pointer); }

void PrintTo(const Request& request, std::ostream* out) {
  *out << request.method << ' ' << request.target.substr(0, 200);
}

void PrintTo(const Response& response, std::ostream* out) {
  *out << response.status << ' ' << response.body.substr(0, 200);
}

std::string serialize(const Request& request) {
  Headers headers = request.headers;
  if (!has(headers, "Host")) headers.insert(headers.begin(), {"Host", "localhost"});
  if (!request.body.empty() && !is_framed(headers)) {
    headers.emplace_back("Content-Length", std::to_string(request.body.size()));
  }
  return finish(fmt::format("{} {} {}\r\n", request.method, request.target, request.version), headers, request.body);
}

std::string serialize(const Response& response) {
  Headers headers = response.headers;
  if (allows_body(response.status) && !is_framed(headers)) {
    headers.emplace_back("Content-Length", std::to_string(response.body.size()));
  }
  return finish(fmt::format("HTTP/1.1 {} Status\r\n", response.status), headers, response.body);
}

std::string chunk(std::string_view data) { return fmt::format("{:x}\r\n", data.size()).append(data).append("\r\n"); }

Request read_request_head(Connection& connection) {
  const std::string line = connection.read_line();
  require(occurrences(line, " ") == 2 && !has_controls(line), "bad request line", line);
  const auto first = line.find(' ');
  const auto last = line.rfind(' ');
  Request request{.method = line.substr(0, first),
                  .target = line.substr(first + 1, last - first - 1),
                  .version = line.substr(last + 1)};
  require(is_token(request.method) && !request.target.empty(), "bad request line", line);
  require(request.version == "HTTP/1.1" || request.version == "HTTP/1.0", "bad version", line);
  request.headers = read_fields(connection);
  check_framing(request.headers);
  return request;
}

Response read_response_head(Connection& connection) {
  const std::string line = connection.read_line();
  require((line.starts_with("HTTP/1.1 ") || line.starts_with("HTTP/1.0 ")) && line.size() >= 13 && line[12] == ' ' &&
              !has_controls(line),
          "bad status line", line);
  Response response{.status = static_cast<int>(parse_number(line.substr(9, 3), 10))};
  response.headers = read_fields(connection);
  check_framing(response.headers);
  return response;
}

void read_body(Connection& connection, Request& request, const BodySink& sink) {
  if (!is_framed(request.headers)) return;
  request.trailers = read_framed(connection, request.headers, or_append(sink, request.body));
}

void read_body(Connection& connection, Response& response, const BodySink& sink) {
  if (!allows_body(response.status)) return;
  const BodySink deliver = or_append(sink, response.body);
  if (is_framed(response.headers)) {
    response.trailers = read_framed(connection, response.headers, deliver);
    return;
  }
  for (std::string piece = connection.read_some(); !piece.empty(); piece = connection.read_some()) deliver(piece);
}

}  // namespace sluice::test
