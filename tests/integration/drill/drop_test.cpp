// A whole ticket drop over three gateways, while a gateway and a Redis primary are killed. scripts/drill runs it at
// full size.

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "support/redis_sentinels.hpp"
#include "support/sales.hpp"
#include "support/visitors.hpp"

namespace sluice::test::drill {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int threads = 12;

struct Fan {
  Visitor visitor;
  int position = 0;  // This is the position at the opening, which never changes hands.
  bool is_done = false;
  Clock::time_point next_poll;
};

class DrillDrop : public Test {
 protected:
  DrillDrop() {
    const std::string http =
        redis.block("timeout 1s;") + backend.upstream() +
        fmt::format("access_log off; waiting_room_zone drop active={} sale=drop session=60s grace={}s;", active,
                    is_full_size ? 30 : 12);
    for (int i = 0; i < 3; ++i)
      gateways.emplace_back(http, sale_routes + "location / { waiting_room drop; proxy_pass http://backend; }");
  }

  // A fan goes on to the next gateway until it has an answer that stands.
  Response insist(Fan& fan, Request request, std::optional<HttpClient>& connection) {
    fan.visitor.sign(request);
    for (const auto deadline = Clock::now() + 4 * patience; Clock::now() < deadline; connection.reset(), pace(20ms)) {
      try {
        if (!connection) connection.emplace(gateways[turn++ % 3].port());
        Response response = connection->request(request);
        fan.visitor.remember(response);
        if (response.status != 503) return response;
      } catch (const std::runtime_error&) {
        ++interruptions;
      }
    }
    throw std::runtime_error{"no gateway answered"};
  }

  void shop(Fan& fan, std::optional<HttpClient>& connection) {
    const std::string user = std::to_string(fan.position);
    // Every fifth fan looks and leaves, so that its seat goes to the next in line.
    if (fan.position % 5 != 0) {
      const Response claimed = insist(fan, claim_request(user, "key"), connection);
      EXPECT_EQ(verdict(claimed), "200") << "the room let in more than the stock could serve";
      EXPECT_EQ(verdict(insist(fan, token_request("confirm", user, claimed.json("/data/token")), connection)), "200");
      const std::scoped_lock lock{mutex};
      buyers.insert(fan.position);
    }
    shoppers.push_back(&fan);
  }

  void serve(Call& call) {
    const bool leaves = call.request.target == "/leave";
    const std::scoped_lock lock{mutex};
    if (leaves) inside.erase(call.request.header("X-Fan"));
    if (!leaves) inside.insert(call.request.header("X-Fan"));
    most_inside = std::max(most_inside, inside.size());
    call.reply({.headers = leaves ? Headers{{"Waiting-Room", "leave"}} : Headers{}});
  }

  // Each thread has every twelfth fan. Those who are let in stay until the thread has been round all of its fans.
  void play(int thread) {
    std::optional<HttpClient> connection;
    for (bool is_anyone_waiting = true; is_anyone_waiting && !HasFailure(); pace(20ms)) {
      is_anyone_waiting = false;
      for (std::size_t i = thread; i < fans.size(); i += threads) {
        Fan& fan = fans[i];
        is_anyone_waiting |= !fan.is_done;
        if (fan.is_done || Clock::now() < fan.next_poll) continue;
        const Response response = insist(fan, {}, connection);
        fan.is_done = response.status != 429;
        if (response.status == 200) shop(fan, connection);
        if (!fan.is_done) fan.next_poll = Clock::now() + 1s * std::stoi(response.header("Retry-After"));
      }
      for (Fan* fan : std::exchange(shoppers, {})) insist(*fan, {"GET", "/leave"}, connection);
    }
  }

  void each_fan(const std::function<void(Fan&, const Response&)>& take) {
    in_parallel(threads, [&](int thread) {
      std::optional<HttpClient> connection;
      for (std::size_t i = thread; i < fans.size(); i += threads) take(fans[i], insist(fans[i], {}, connection));
    });
  }

  std::size_t sold() {
    const std::scoped_lock lock{mutex};
    return buyers.size();
  }

  const bool is_full_size = std::getenv("DRILL_ROUNDS") != nullptr;
  const std::size_t seats = is_full_size ? 500 : 60;
  const std::size_t active = is_full_size ? 100 : 25;
  std::vector<Fan> fans{is_full_size ? 50'000U : 1200U};
  static inline thread_local std::vector<Fan*> shoppers;
  std::atomic<int> turn = 0;
  std::atomic<int> interruptions = 0;
  std::mutex mutex;
  std::set<int> buyers;
  std::set<std::string> inside;
  std::size_t most_inside = 0;
  RedisSentinels redis;
  Backend backend{[this](Call& call) { serve(call); }};
  std::deque<Gateway> gateways;
};

TEST_F(DrillDrop, EverySeatIsSoldOnceAndInOrder) {
  each_fan([](Fan&, const Response& response) { ASSERT_EQ(response.json("/data/state"), "not_open"); });
  // The sale opens paused, so that everyone can learn their place in the shuffle before the queue moves.
  put_sale(gateways[0], fmt::format(R"({{"total":{},"paused":true}})", seats));
  for (const Gateway& gateway : gateways) ASSERT_EQ(gateway.admin("GET", "rooms/drop").json("/data/state"), "paused");
  each_fan([](Fan& fan, const Response& response) {
    fan.position = std::stoi(response.json("/data/position"));
    fan.visitor.headers = {{"X-Fan", std::to_string(fan.position)}};
    fan.is_done = fan.position % 3 == 0;
  });
  std::set<int> positions;
  for (const Fan& fan : fans) positions.insert(fan.position);
  ASSERT_EQ(positions.size(), fans.size());
  ASSERT_EQ(*positions.rbegin(), std::ssize(fans));
  put_sale(gateways[0], R"({"paused":false})");

  std::jthread crowd{[this] { in_parallel(threads, [this](int thread) { play(thread); }); }};
  EXPECT_TRUE(eventually([this] { return sold() >= seats / 6; }, 4 * patience));
  EXPECT_EQ(gateways[1].stop(SIGKILL), 128 + SIGKILL);
  gateways[1].start();
  EXPECT_TRUE(eventually([this] { return sold() >= seats / 3; }, 4 * patience));
  redis.primary.kill();
  crowd.join();

  std::set<int> first_in_line;
  for (int position = 1; first_in_line.size() < seats; ++position) {
    if (position % 3 != 0 && position % 5 != 0) first_in_line.insert(position);
  }
  EXPECT_EQ(buyers, first_in_line);
  EXPECT_EQ(ledger(gateways[0]), fmt::format("0 0 {}", seats));
  EXPECT_LE(most_inside, active);
  EXPECT_GT(interruptions, 0);
}

}  // namespace
}  // namespace sluice::test::drill
