#include "support/load.hpp"

#include <iostream>
#include <optional>

#include "support/http_client.hpp"

namespace sluice::test {

Load::Load(const std::vector<int>& ports, LoadOptions options) : options_{std::move(options)} {
  for (const int port : ports) {
    for (int i = 0; i < options_.clients; ++i) clients_.emplace_back([this, port] { keep_asking(port); });
  }
}

void Load::keep_asking(int port) {
  const auto end = std::chrono::steady_clock::now() + 2min;
  std::optional<HttpClient> client;
  while (!stopping_ && started_ < 500'000 && std::chrono::steady_clock::now() < end) {
    Request request = options_.request(started_++);
    if (!options_.keep_alive) request.headers.emplace_back("Connection", "close");
    int status = no_reply;
    try {
      if (!client) client.emplace(port).prefers_http2 = tests_prefer_http2();
      const Response response = client->request(request);
      status = response.status;
      if (response.header("Connection") == "close") client.reset();
    } catch (const std::exception& error) {
      std::cout << "a request failed: " << error.what() << '\n';
      client.reset();
    }
    ++ended_;
    pace();
    const std::lock_guard lock{mutex_};
    ++statuses_[status];
  }
}

bool Load::advances(int requests) const {
  const int wanted = ended_ + requests;
  return eventually([&] { return ended_ >= wanted; });
}

std::map<int, int> Load::stop() {
  stopping_ = true;
  for (std::thread& client : clients_) client.join();
  clients_.clear();
  return statuses_;
}

}  // namespace sluice::test
