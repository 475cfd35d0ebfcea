// No reply goes to the wrong request.

#include "integration/drill/clients.hpp"
#include "support/signer.hpp"
#include "support/websocket.hpp"

namespace sluice::test::drill {
namespace {

const std::vector<std::string> routes{"proxy", "jwt",  "asked", "file",  "cache",    "redis",    "mysql",
                                      "lua",   "disk", "php",   "http2", "balanced", "password", "filtered"};

Request echo_request(const std::string& route, const std::string& number) {
  Request request{"GET", fmt::format("/echo/{}?n={}", route, number)};
  if (route == "proxy") request.headers = {{"X-API-Key", api_key}};
  if (route == "password")
    request.headers = {{"Authorization", "Basic YW5uOnNlY3JldA=="}, {"Origin", "https://a.test"}};
  if (route == "jwt") {
    const std::string claims = fmt::format(R"({{"sub":"{}","exp":4070908800}})", number);
    request.headers = {{"Authorization", "Bearer " + hmac_token(R"({"alg":"HS256"})", claims, jwt_secret)}};
  }
  return request;
}

class Echoes final : public Workload {
 public:
  explicit Echoes(const Fleet& fleet) : fleet_(fleet) {}

  void act(Client& client) override {
    if (client.random_below(routes.size() + 1) == 0) return use_a_websocket(client);
    const std::string& route = routes[client.random_below(routes.size())];
    // Tokens come round again, or the memory of them would look like a leak.
    const bool repeats = route == "file" || route == "cache" || route == "disk" || route == "jwt";
    const std::string number = repeats ? std::to_string(client.random_below(files)) : client.new_number();
    const Response response = client.ask(echo_request(route, number));
    if (response.json("/error") == "auth_failed") return;  // the one 500 that a broken backend may cause
    const char* const field = route == "mysql" ? "/data/n" : route == "filtered" ? "/DATA" : "/data";
    client.judge(route, response.status == 200 && response.json(field) == number, response);
  }

  void check() override {
    for (const Gateway& gateway : fleet_.gateways) {
      for (const std::string& route : routes) EXPECT_EQ(answered(gateway, echo_request(route, "1")).status, 200);
    }
  }

 private:
  static void use_a_websocket(Client& client) {
    client.on_new_connection([&client](HttpClient& connection) {
      connection.start(websocket_request("/socket"));
      Response response = read_response_head(connection);
      const std::string number = client.new_number();
      if (response.status == 101 && read_websocket_frame(connection) == "hello") {
        connection.send(websocket_frame(number, true));
        response.body = read_websocket_frame(connection).value_or("");
      }
      client.judge("websocket", response.body == "echo: " + number, response);
    });
  }

  const Fleet& fleet_;
};

}  // namespace

std::unique_ptr<Workload> echoes(const Fleet& fleet) { return std::make_unique<Echoes>(fleet); }

}  // namespace sluice::test::drill
