// Ledgers balance, and every order is placed once and delivered. Each step has a sale of its own.

#include "integration/drill/clients.hpp"
#include "support/json.hpp"

namespace sluice::test::drill {
namespace {

constexpr int stock = 60;

// One that was not refused.
struct Claim {
  Request request() const {
    return {"POST", fmt::format("/claim?sale={}&user={}", step, user), {{"Idempotency-Key", "1"}}};
  }

  int step;
  std::string user;
  std::string token;     // empty if no answer came
  std::string promised;  // the final state that its buyer was told, if any
};

using States = std::map<std::string, std::string>;  // by token

class Sales final : public Workload {
 public:
  Sales(const Fleet& fleet, int steps) : fleet_(fleet), claims_(steps) {
    for (int step = 0; step < steps; ++step) {
      const std::string sale = fmt::format(R"({{"total":{},"hold_seconds":{},"notify_url":"http://{}"}})", stock,
                                           step % 3 == 2 ? 1 : 86'400, webhook_.address());
      EXPECT_EQ(fleet.admin("PUT", fmt::format("sales/{}", step), sale).status, 200);
    }
  }

  void act(Client& client) override {
    Claim claim{client.step(), client.new_number()};
    const Response response = client.ask(claim.request());
    client.judge("claim", response.status == 200 || response.status == 410, response);
    if (response.status == 410) return;
    if (response.status == 200) {
      claim.token = response.json("/data/token");
      const std::string route = std::array{"confirm", "cancel", "order", ""}.at(client.random_below(4));
      if (!route.empty()) settle(client, claim, route);
      if (route == "order") settle(client, claim, route);
    }
    const std::scoped_lock lock{mutex_};
    claims_[claim.step].push_back(claim);
  }

  void check() override {
    EXPECT_THAT(fleet_.application.orders(), Each(Pair(_, 1)));
    for (int step = 0; step < std::ssize(claims_) && !Test::HasFatalFailure(); ++step) check_sale(step);
  }

 private:
  static void settle(Client& client, Claim& claim, const std::string& route) {
    const Response response =
        client.ask({"POST", fmt::format("/{}?sale={}&user={}&token={}", route, claim.step, claim.user, claim.token)});
    const bool is_done = response.json(route == "order" ? "/data" : "/data/token") == claim.token;
    const bool is_repeat = route == "order" && response.status == 409;
    client.judge(route, is_done || is_repeat || response.json("/error") == "hold_expired", response);
    if (is_done) claim.promised = route == "cancel" ? "cancelled" : "confirmed";
  }

  // Those who got no answer ask again with their key, and so does every winner.
  States ask_again(int step) const {
    States states;
    for (const Claim& claim : claims_[step]) {
      const Response again = answered(fleet_.gateways[states.size() % 3], claim.request());
      EXPECT_TRUE(claim.token.empty() || again.json("/data/token") == claim.token) << again.body;
      if (again.status != 200) continue;
      EXPECT_TRUE(states.emplace(again.json("/data/token"), again.json("/data/state")).second);
    }
    return states;
  }

  // An order whose gateway died is confirmed only when its time is up.
  bool keeps_its_word(int step, const States& states) const {
    const std::map<std::string, int> orders = fleet_.application.orders();
    return std::ranges::all_of(claims_[step], [&](const Claim& claim) {
      const std::string promised = orders.contains(claim.token) ? "confirmed" : claim.promised;
      return promised.empty() || (states.contains(claim.token) && states.at(claim.token) == promised);
    });
  }

  void check_sale(int step) const {
    SCOPED_TRACE(fmt::format("the sale of step {}", step));
    States states;
    std::string buyers_say;
    std::string ledger_says;
    // Holds may still be expiring, so the two are compared until they stand still.
    const bool agree = eventually([&] {
      states = ask_again(step);
      const auto count = [&states](const char* state) {
        return std::ranges::count(states, state, &States::value_type::second);
      };
      const Response sale = fleet_.admin("GET", fmt::format("sales/{}", step));
      buyers_say =
          fmt::format("{} {} {}", stock - count("held") - count("confirmed"), count("held"), count("confirmed"));
      ledger_says = sale.json("/data/available") + ' ' + sale.json("/data/held") + ' ' + sale.json("/data/confirmed");
      return buyers_say == ledger_says && keeps_its_word(step, states);
    });
    ASSERT_TRUE(agree) << "available, held and confirmed: " << buyers_say << " by the buyers, and " << ledger_says;
    EXPECT_THAT(ledger_says, Not(HasSubstr("-")));
    std::erase_if(states, [](const auto& entry) { return entry.second != "confirmed"; });
    EXPECT_TRUE(eventually(
        [&] {
          for (const Request& request : webhook_.requests()) states.erase(json_at(request.body, "/id"));
          return states.empty();
        },
        4 * patience));
  }

  const Fleet& fleet_;
  Backend webhook_;
  std::mutex mutex_;
  std::vector<std::vector<Claim>> claims_;  // by step
};

}  // namespace

std::unique_ptr<Workload> sales(const Fleet& fleet, int steps) { return std::make_unique<Sales>(fleet, steps); }

}  // namespace sluice::test::drill
