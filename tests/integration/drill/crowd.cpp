#include "integration/drill/crowd.hpp"

namespace sluice::test::drill {
namespace {

constexpr int clients_for_each_gateway = 4;
constexpr std::size_t most_links = 2000;

}  // namespace

Request claim_request(const Records::Claim& claim) {
  return {"POST", fmt::format("/claim?sale={}&user={}", claim.step, claim.user), {{"Idempotency-Key", "1"}}};
}

class Crowd::Client {
 public:
  Client(Crowd& crowd, int port, unsigned seed) : crowd_(crowd), records_(crowd.records_), port_(port), random_(seed) {}

  void act() {
    const std::string number = std::to_string(++crowd_.started_);
    switch (random_() % 12) {
      case 0: return echo("proxy", number);
      case 1: return echo("cache", std::to_string(random_() % 20));
      case 2: return echo("redis", number);
      case 3: return echo("mysql", number);
      case 4: return echo("lua", number);
      case 5: return claim(number);
      case 6: return create(number);
      case 7: return visit();
      default: return spend(random_() % 2 == 0 ? "strict" : "lenient");
    }
  }

 private:
  // A connection that fails is a 5xx like any other.
  Response ask(const Request& request) {
    try {
      if (!connection_) connection_.emplace(port_);
      Response response = connection_->request(request);
      if (response.header("Connection") == "close") connection_.reset();
      if (response.status == 500) judge(request.target, false, response);
      return response;
    } catch (const ProtocolError& error) {
      judge(request.target, false, {.body = error.what()});
    } catch (const std::runtime_error&) {
      pace(20ms);
    }
    connection_.reset();
    return {.status = 599};
  }

  void judge(const std::string& route, bool is_right, const Response& response) {
    const std::scoped_lock lock{crowd_.mutex_};
    if (is_right) {
      ++records_.right_replies[route];
    } else if (response.status <= 500) {
      records_.wrong_replies.push_back(fmt::format("{}: {} {}", route, response.status, response.body));
    }
  }

  void echo(const std::string& route, const std::string& number) {
    const Response response = ask({"GET", fmt::format("/echo/{}?n={}", route, number), {{"X-API-Key", api_key}}});
    judge(route, response.status == 200 && response.json(route == "mysql" ? "/data/n" : "/data") == number, response);
  }

  void spend(const std::string& zone) {
    const int current = crowd_.step;
    const Response response = ask({"GET", fmt::format("/{}?n={}", zone, current)});
    judge(zone, response.status == 200 || response.status == 429, response);
    const std::scoped_lock lock{crowd_.mutex_};
    if (response.status == 200) ++records_.admitted[{zone, current}];
  }

  void claim(const std::string& user) {
    Records::Claim claim{crowd_.step, user};
    const Response response = ask(claim_request(claim));
    judge("claim", response.status == 200 || response.status == 410, response);
    if (response.status == 410) return;
    if (response.status == 200) claim.token = response.json("/data/token");
    if (response.status == 200 && random_() % 2 == 0) {
      const Response order =
          ask({"POST", fmt::format("/confirm?sale={}&user={}&token={}", claim.step, user, claim.token)});
      claim.was_confirmed = order.status == 200;
      judge("confirm", order.status == 200 && order.json("/data/token") == claim.token, order);
    }
    const std::scoped_lock lock{crowd_.mutex_};
    records_.claims.push_back(claim);
  }

  void create(const std::string& number) {
    if (const std::scoped_lock lock{crowd_.mutex_}; records_.links.size() >= most_links + 20 * crowd_.step) return;
    const std::string target = "http://a.test/" + number;
    const Response response = ask({"POST", "/create", {}, "url=" + target});
    judge("create", response.json("/data/long_url") == target, response);
    const std::scoped_lock lock{crowd_.mutex_};
    if (response.status == 200) records_.links.emplace_back(response.json("/data/short_code"), target);
  }

  void visit() {
    std::unique_lock lock{crowd_.mutex_};
    if (records_.links.empty()) return;
    const auto [code, target] = records_.links[random_() % records_.links.size()];
    lock.unlock();
    const Response response = ask({"GET", "/s/" + code, {{"User-Agent", "curl/8"}}});
    judge("visit", response.header("Location") == target, response);
  }

  Crowd& crowd_;
  Records& records_;
  int port_;
  std::mt19937 random_;
  std::optional<HttpClient> connection_;
};

Crowd::Crowd(const Fleet& fleet, unsigned seed) {
  const auto deadline = std::chrono::steady_clock::now() + 1h;
  for (const Gateway& gateway : fleet.gateways) {
    for (int i = 0; i < clients_for_each_gateway; ++i) {
      clients_.emplace_back([this, deadline, client = Client{*this, gateway.port(), ++seed}]() mutable {
        for (; !stopping_ && std::chrono::steady_clock::now() < deadline; pace()) client.act();
      });
    }
  }
}

const Records& Crowd::stop() {
  stopping_ = true;
  clients_.clear();
  return records_;
}

}  // namespace sluice::test::drill
