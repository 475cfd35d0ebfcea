// A basket is taken whole or not at all, and each item's ledger balances through refunds. Each step has a sale of its
// own.

#include "integration/drill/clients.hpp"

namespace sluice::test::drill {
namespace {

constexpr int adults = 60;
constexpr int children = 20;

struct Basket {
  Request claim() const {
    return {"POST",
            fmt::format("/basket?sale=basket{}&user={}", step, user),
            {{"Idempotency-Key", "1"}},
            has_child ? R"({"items":{"adult":2,"child":1}})" : R"({"items":{"adult":2}})"};
  }

  int step;
  std::string user;
  bool has_child;
  bool is_refunded = false;  // The operator was told so.
};

class Baskets final : public Workload {
 public:
  Baskets(const Fleet& fleet, int steps) : fleet_(fleet), baskets_(steps) {
    const std::string sale =
        fmt::format(R"({{"items":{{"adult":{{"total":{}}},"child":{{"total":{}}}}},"per_user":3,"hold_seconds":0}})",
                    adults, children);
    for (int step = 0; step < steps; ++step)
      EXPECT_EQ(fleet.admin("PUT", fmt::format("sales/basket{}", step), sale).status, 200);
    token_ = fleet.admin("POST", "tokens/support", R"({"role":"sales"})").json("/data/token");
  }

  void act(Client& client) override {
    Basket basket{client.step(), client.new_number(), client.random_below(2) == 0};
    const Response response = client.ask(basket.claim());
    client.judge("basket", response.status == 200 || response.status == 410, response);
    if (response.status == 410) return;
    if (response.status == 200 && client.random_below(3) == 0) {
      const Response refund = client.ask(
          {"POST",
           fmt::format("/admin/api/sales/basket{}/orders/{}/refund", basket.step, response.json("/data/token")),
           {{"Authorization", "Bearer " + token_}}});
      basket.is_refunded = refund.status == 200;
      client.judge("refund", basket.is_refunded, refund);
    }
    const std::scoped_lock lock{mutex_};
    baskets_[basket.step].push_back(basket);
  }

  void check() override {
    for (int step = 0; step < std::ssize(baskets_); ++step) {
      SCOPED_TRACE(fmt::format("the baskets of step {}", step));
      std::map<std::string, int> sold{{"adult", 0}, {"child", 0}};
      for (const Basket& basket : baskets_[step]) {
        const std::string state = answered(fleet_.gateways[1], basket.claim()).json("/data/state");
        EXPECT_TRUE(!basket.is_refunded || state == "refunded") << state;
        sold["adult"] += state == "confirmed" ? 2 : 0;
        sold["child"] += state == "confirmed" && basket.has_child ? 1 : 0;
      }
      const Response sale = fleet_.admin("GET", fmt::format("sales/basket{}", step));
      for (const auto& [item, units] : sold)
        EXPECT_EQ(sale.json("/data/items/" + item + "/confirmed"), std::to_string(units)) << item;
      EXPECT_LE(sold["adult"], adults);
      EXPECT_LE(sold["child"], children);
    }
  }

 private:
  const Fleet& fleet_;
  std::string token_;
  std::mutex mutex_;
  std::vector<std::vector<Basket>> baskets_;  // They are listed by step.
};

}  // namespace

std::unique_ptr<Workload> baskets(const Fleet& fleet, int steps) { return std::make_unique<Baskets>(fleet, steps); }

}  // namespace sluice::test::drill
