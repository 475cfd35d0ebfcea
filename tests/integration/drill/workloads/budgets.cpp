// A budget holds, and the usage report agrees with the backend. Each step brings new consumers.

#include "integration/drill/clients.hpp"

namespace sluice::test::drill {
namespace {

// Calls on the spared gateway have consumers of their own, because a gateway that is killed cannot settle.
struct Account {
  std::string name;
  std::string key;
};

class Budgets final : public Workload {
 public:
  Budgets(const Fleet& fleet, int steps) : fleet_(fleet) {
    for (int i = 0; i < 2 * steps; ++i) {
      const std::string name = fmt::format("team{}", i);
      fleet.admin("PUT", "consumers/" + name);
      accounts_.push_back({name, fleet.admin("POST", "consumers/" + name + "/keys").json("/data/key")});
    }
  }

  void act(Client& client) override {
    const Account& account = accounts_.at(2 * client.step() + (client.is_on_the_spared_gateway() ? 0 : 1));
    const std::size_t cost = 1 + client.random_below(reservation);
    const Response response = client.ask({"POST", fmt::format("/spend?cost={}", cost), {{"X-API-Key", account.key}}});
    client.judge("budget", response.status == 200 || response.status == 429, response);
  }

  void check() override {
    std::map<std::string, int> spent = fleet_.application.spent();
    EXPECT_THAT(spent, Contains(Pair(_, Gt(budget - reservation))));
    for (std::size_t i = 0; i < accounts_.size(); ++i) {
      const Account& account = accounts_[i];
      SCOPED_TRACE(account.name);
      EXPECT_LE(spent[account.name], budget);
      // A killed gateway leaves the reservations of its calls standing, and of those that it had only just answered.
      const int step = static_cast<int>(i / 2);
      const bool may_be_unsettled =
          i % 2 == 1 && (fleet_.steps_with_a_kill.contains(step) || fleet_.steps_with_a_kill.contains(step + 1));
      const int most_unsettled = may_be_unsettled ? 8 * reservation : 0;
      int excess = 0;
      EXPECT_TRUE(eventually([&] {
        excess = reported("budget", account) - spent[account.name];
        return excess >= 0 && excess <= most_unsettled;
      })) << excess;
      // The tokens are read from the reply's body, so they are exact only if no reply was broken off.
      const std::set<int>& breaking = fleet_.steps_that_may_break_connections;
      if (breaking.contains(step) || breaking.contains(step + 1)) continue;
      EXPECT_TRUE(eventually([&] { return reported("tokens", account) == spent[account.name]; }))
          << reported("tokens", account);
    }
  }

 private:
  int reported(const std::string& zone, const Account& account) const {
    return std::stoi(fleet_.admin("GET", "usage/" + zone + "?key=" + account.name).json("/data/total"));
  }

  const Fleet& fleet_;
  std::vector<Account> accounts_;
};

}  // namespace

std::unique_ptr<Workload> budgets(const Fleet& fleet, int steps) { return std::make_unique<Budgets>(fleet, steps); }

}  // namespace sluice::test::drill
