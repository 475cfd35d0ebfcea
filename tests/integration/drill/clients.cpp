#include "integration/drill/clients.hpp"

namespace sluice::test::drill {
namespace {

constexpr int clients_for_each_gateway = 4;

}  // namespace

Client::Client(Clients& clients, const Fleet& fleet, std::size_t gateway, bool uses_tls, bool uses_http2, unsigned seed)
    : all_(clients),
      gateway_(gateway),
      uses_tls_(uses_tls),
      uses_http2_(uses_http2),
      port_(uses_tls ? fleet.tls_ports.at(gateway) : fleet.gateways[gateway].port()),
      random_(seed) {}

HttpClient Client::connect(bool uses_http2) const {
  HttpClient connection{port_};
  if (uses_tls_) connection.start_tls("drill.test", nullptr, uses_http2);
  if (uses_http2) connection.use_http2();
  return connection;
}

void Client::survive(const std::string& route, const std::function<void()>& attempt) {
  ++all_.requests_;
  try {
    attempt();
  } catch (const ProtocolError& error) {
    judge(route, false, {.body = error.what()});
  } catch (const std::runtime_error&) {
    {
      const std::scoped_lock lock{all_.mutex_};
      all_.verdicts_.steps_with_a_broken_connection.insert(step());
    }
    all_.latest_failure_ = all_.requests();
    pace(20ms);
  }
}

Response Client::ask(const Request& request) {
  Response response{.status = no_reply};
  survive(request.target, [&] {
    if (!connection_) connection_.emplace(connect(uses_http2_));
    response = connection_->request(request);
  });
  if (response.status >= 500) all_.latest_failure_ = all_.requests();
  if (response.status == no_reply || response.header("Connection") == "close") connection_.reset();
  return response;
}

void Client::on_new_connection(const std::function<void(HttpClient&)>& talk) {
  survive("a new connection", [&] {
    HttpClient connection = connect(false);
    talk(connection);
  });
}

void Client::judge(const std::string& route, bool is_right, const Response& response) {
  const std::scoped_lock lock{all_.mutex_};
  if (is_right) {
    ++all_.verdicts_.right[route];
  } else if (response.status <= 500) {
    all_.verdicts_.wrong.push_back(fmt::format("step {}, {}: {} {}", step(), route, response.status, response.body));
  }
}

std::string Client::new_number() { return std::to_string(++all_.numbers_); }

int Client::step() const { return all_.step; }

Clients::Clients(const Fleet& fleet, const Workloads& workloads, unsigned seed) {
  const auto deadline = std::chrono::steady_clock::now() + 1h;
  for (std::size_t gateway = 0; gateway < fleet.gateways.size(); ++gateway) {
    for (int i = 0; i < clients_for_each_gateway; ++i) {
      clients_.emplace_back(
          [this, &workloads, deadline, client = Client{*this, fleet, gateway, i % 2 == 1, i >= 2, ++seed}]() mutable {
            for (; !stopping_ && std::chrono::steady_clock::now() < deadline; pace())
              workloads[client.random_below(workloads.size())]->act(client);
          });
    }
  }
}

const Clients::Verdicts& Clients::stop() {
  stopping_ = true;
  clients_.clear();
  return verdicts_;
}

}  // namespace sluice::test::drill
