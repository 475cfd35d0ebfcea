// Every algorithm keeps its bounds. Each step brings a new key, and goes on with the last step's spent one.

#include "integration/drill/clients.hpp"

namespace sluice::test::drill {
namespace {

class Limits final : public Workload {
 public:
  explicit Limits(const Fleet& fleet) : fleet_(fleet) {
    for (const std::string& algorithm : algorithms)
      zones_.insert(zones_.end(), {"strict_" + algorithm, "lenient_" + algorithm});
  }

  void act(Client& client) override {
    const int step = client.step();
    if (client.random_below(10) == 0) return spend(client, "slot", step);
    for (const std::string& zone : zones_) {
      if (client.random_below(4) == 0)
        spend(client, zone, std::max(0, step - static_cast<int>(client.random_below(2))));
    }
  }

  void check() override {
    EXPECT_EQ(fleet_.application.most_in_a_slot(), 1);
    for (const auto& [step, admitted] : admitted_["slot"]) {
      const std::string target = fmt::format("/slot?n={}", step);
      EXPECT_TRUE(eventually([&] { return fleet_.gateways[0].get(target).status == 200; }, 2 * patience)) << target;
    }
    for (const std::string& zone : zones_) {
      SCOPED_TRACE(zone);
      EXPECT_THAT(admitted_[zone], Contains(Pair(_, limit)));
      for (const auto& [step, admitted] : admitted_[zone]) EXPECT_LE(admitted, bound(zone, step)) << "step " << step;
      for (const Gateway& gateway : fleet_.gateways)
        EXPECT_EQ(answered(gateway, {"GET", "/" + zone + "?n=last"}).status, 200);
    }
  }

 private:
  void spend(Client& client, const std::string& zone, int step) {
    const Response response = client.ask({"GET", fmt::format("/{}?n={}", zone, step)});
    client.judge(zone, response.status == 200 || response.status == 429, response);
    const std::scoped_lock lock{mutex_};
    if (response.status == 200) ++admitted_[zone][step];
  }

  int bound(const std::string& zone, int step) const {
    // nginx's slowest rate gives one more request each minute.
    if (zone == "strict_nginx") return limit + 1;
    if (zone.starts_with("strict")) return limit;
    // A gateway that has just started, and cannot reach Redis, may take itself to be alone.
    const auto kill = fleet_.steps_with_a_kill.lower_bound(step - 2);
    return (kill != fleet_.steps_with_a_kill.end() && *kill <= step + 1 ? 3 : 2) * limit;
  }

  const Fleet& fleet_;
  std::vector<std::string> zones_{"strict_nginx"};
  std::mutex mutex_;
  std::map<std::string, std::map<int, int>> admitted_;  // by zone and step
};

}  // namespace

std::unique_ptr<Workload> limits(const Fleet& fleet) { return std::make_unique<Limits>(fleet); }

}  // namespace sluice::test::drill
