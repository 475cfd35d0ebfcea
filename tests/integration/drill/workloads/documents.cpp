// A write's invalidation is not lost. Each document is cached for a day and edited once, so no later write hides a
// miss.

#include "integration/drill/clients.hpp"

namespace sluice::test::drill {
namespace {

constexpr int open_documents = 8;

class Documents final : public Workload {
 public:
  explicit Documents(const Fleet& fleet) : fleet_(fleet) {}

  void act(Client& client) override {
    // A gateway that is killed takes its invalidations with it.
    if (client.is_on_the_spared_gateway() && client.random_below(12) == 0) return edit(client, next_to_edit_++);
    const int number = next_to_edit_ + static_cast<int>(client.random_below(open_documents)) - 1;
    const Response response = client.ask(request("GET", number));
    client.judge("read", response.json("/data").starts_with(fmt::format("{} ", number)), response);
  }

  void check() override {
    const std::set<std::string> edited = fleet_.application.edited();
    for (const std::string& number : edited) {
      for (const Gateway& gateway : fleet_.gateways) {
        ASSERT_TRUE(eventually([&] { return gateway.get("/document?n=" + number).json("/data") == number + " new"; }))
            << "document " << number;
      }
    }
  }

 private:
  static Request request(std::string method, int number) {
    return {std::move(method), fmt::format("/document?n={}", number)};
  }

  static void edit(Client& client, int number) {
    if (client.ask(request("POST", number)).status != 200) return;
    const Response response = client.ask(request("GET", number));
    client.judge("edit", response.json("/data") == fmt::format("{} new", number), response);
  }

  const Fleet& fleet_;
  std::atomic<int> next_to_edit_ = 1;
};

}  // namespace

std::unique_ptr<Workload> documents(const Fleet& fleet) { return std::make_unique<Documents>(fleet); }

}  // namespace sluice::test::drill
