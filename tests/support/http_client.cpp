#include "support/http_client.hpp"

namespace sluice::test {

Response HttpClient::request(const Request& request) {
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
  Response response = read_response_head(*this);
  while (response.status < 200 && response.status != 101) response = read_response_head(*this);
  if (method != "HEAD") read_body(*this, response);
  return response;
}

}  // namespace sluice::test
