#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "support/links.hpp"
#include "support/sales.hpp"

namespace sluice::test {

/// What `Buyers` needs, besides a sale.
inline const std::string buyer_routes =
    sale_routes + R"(location = /api/create { shortlink_create; } location ~ ^/s/(\w+)$ { shortlink_redirect $1; })";

/// Clients that claim stock and create links in the background, and remember what they were promised. They stop by
/// themselves after 200,000 rounds.
class Buyers {
 public:
  explicit Buyers(const std::vector<const Gateway*>& gateways, int clients = 8) {
    for (int i = 0; i < clients; ++i) {
      clients_.emplace_back([this, gateway = gateways[i % gateways.size()]] { keep_buying(*gateway); });
    }
  }
  ~Buyers() { stop(); }

  /// Waits until this many more claims have been won.
  [[nodiscard]] bool win(int more, Duration timeout = 2 * patience) const {
    const int enough = wins_ + more;
    return eventually([&] { return wins_ >= enough; }, timeout);
  }
  int wins() const { return wins_; }
  int failures() const { return failures_; }
  int refusals() const { return refusals_; }

  void stop() {
    is_stopping_ = true;
    clients_.clear();
  }

  /// Stops them, and gives the tokens and codes that the gateway no longer knows.
  std::vector<std::string> lost(const Gateway& gateway) {
    stop();
    EXPECT_TRUE(eventually([&] { return gateway.admin("GET", "sales/drop").status == 200; }));
    std::vector<std::string> missing;
    const auto status_of = [&gateway](const Request& request) {
      int status = 0;
      EXPECT_TRUE(eventually([&] { return (status = gateway.request(request).status) != 503; }));
      return status;
    };
    for (const auto& [user, token] : tokens_) {
      if (status_of(token_request("confirm", user, token)) != 200) missing.push_back(token);
    }
    for (const std::string& code : codes_) {
      if (status_of({"GET", "/s/" + code}) != 302) missing.push_back(code);
    }
    return missing;
  }

 private:
  void keep_buying(const Gateway& gateway) {
    for (int round = ++rounds_; !is_stopping_ && round < 200'000; round = ++rounds_) {
      try {
        buy(gateway, std::to_string(round));
      } catch (const std::runtime_error&) {
        ++failures_;
      }
      pace(5ms);
    }
  }

  void buy(const Gateway& gateway, const std::string& user) {
    const Response claimed = claim(gateway, user);
    std::unique_lock lock{mutex_};
    if (claimed.status == 200) tokens_[user] = claimed.json("/data/token");
    ++(claimed.status == 200 ? wins_ : claimed.status == 410 ? refusals_ : failures_);
    lock.unlock();
    const Response created = create(gateway, "url=http://a.test/" + user);
    lock.lock();
    if (created.status == 200) codes_.push_back(created.json("/data/short_code"));
  }

  std::atomic<bool> is_stopping_ = false;
  std::atomic<int> rounds_ = 0;
  std::atomic<int> wins_ = 0;
  std::atomic<int> refusals_ = 0;
  std::atomic<int> failures_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::string> tokens_;
  std::vector<std::string> codes_;
  std::vector<std::jthread> clients_;
};

}  // namespace sluice::test
