#include "support/http_server.hpp"

#include "support/text.hpp"

namespace sluice::test {

HttpClient HttpServer::connect(const Route& route) const {
  HttpClient client{port_, route};
  client.prefers_http2 = clients_prefer_http2;
  return client;
}

Response HttpServer::get(std::string target, Headers headers) const {
  return connect().get(std::move(target), std::move(headers));
}

Response HttpServer::post(std::string target, std::string body, Headers headers) const {
  return connect().post(std::move(target), std::move(body), std::move(headers));
}

std::vector<int> HttpServer::statuses(const std::string& target, int count) const {
  std::vector<int> result(count);
  for (int& status : result) status = get(target).status;
  return result;
}

std::string HttpServer::fill_in(std::string_view text, std::string_view prefix) const {
  return replace_all(replace_all(std::string{text}, "@PORT@", std::to_string(port_)), "@PREFIX@", prefix);
}

}  // namespace sluice::test
