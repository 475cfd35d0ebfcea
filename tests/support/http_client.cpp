#include "support/http_client.hpp"

#include <cstdlib>

namespace sluice::test {

namespace {

bool fits_http2(const Request& request) {
  const auto has = [&request](const char* name) { return request.header(name) != absent; };
  return request.version == "HTTP/1.1" && request.target.starts_with('/') && !has("Connection") && !has("Upgrade") &&
         !has("Transfer-Encoding");
}

}  // namespace

bool tests_prefer_http2() { return std::getenv("SLUICE_TEST_HTTP2") != nullptr; }

void HttpClient::start(const Request& request) {
  if (!http2_) return send(serialize(request));
  started_.push_back(http2_->start(*this, request));
}

Response HttpClient::request(const Request& request) {
  if (prefers_http2 && !has_sent() && !is_tls() && fits_http2(request)) use_http2();
  start(request);
  return read_response(request.method);
}

Response HttpClient::get(std::string target, Headers headers) {
  return request({.target = std::move(target), .headers = std::move(headers)});
}

Response HttpClient::post(std::string target, std::string body, Headers headers) {
  return request({"POST", std::move(target), std::move(headers), std::move(body)});
}

Response HttpClient::read_response(std::string_view method) {
  if (http2_) {
    const std::uint32_t stream = started_.front();
    started_.pop_front();
    return http2_->finish(*this, stream);
  }
  Response response = read_response_head(*this);
  while (response.status < 200 && response.status != 101) response = read_response_head(*this);
  if (method != "HEAD") read_body(*this, response);
  return response;
}

}  // namespace sluice::test
