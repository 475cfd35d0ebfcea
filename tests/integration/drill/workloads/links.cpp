// Acknowledged links resolve, caps hold, and no click is counted twice or lost by a gateway that lives.

#include "integration/drill/clients.hpp"

namespace sluice::test::drill {
namespace {

constexpr int cap = 3;
constexpr std::size_t links_for_each_step = 40;

struct Link {
  Request visit() const { return {"GET", "/s/" + code, {{"User-Agent", "curl/8"}, {"Accept-Language", "de"}}}; }

  std::string code;
  std::string target;
  bool is_capped = false;
  bool is_for_the_spared = false;  // so that no other gateway's clicks can hide a loss
  int redirects = 0;
  int redirects_by_the_spared = 0;
  int failures = 0;
};

class Links final : public Workload {
 public:
  explicit Links(const Fleet& fleet) : fleet_(fleet) {}

  void act(Client& client) override {
    std::unique_lock lock{mutex_};
    const bool wants_more = links_.size() < links_for_each_step * (client.step() + 1);
    const bool creates = links_.empty() || (wants_more && client.random_below(3) == 0);
    // Mostly a recent one, so that a fault finds links that no worker has seen.
    const std::size_t among =
        client.random_below(4) == 0 ? links_.size() : std::min(links_.size(), links_for_each_step);
    Link* const link = creates ? nullptr : &links_[links_.size() - 1 - client.random_below(among)];
    lock.unlock();
    return creates ? create(client) : visit(client, *link);
  }

  void check() override {
    for (const Link& link : links_) {
      SCOPED_TRACE(link.code);
      int clicks = 0;
      ASSERT_TRUE(eventually([&] {
        clicks = std::stoi(fleet_.admin("GET", "links/" + link.code + "/stats?visits=1").json("/data/clicks"));
        return clicks >= link.redirects_by_the_spared;
      })) << clicks;
      EXPECT_LE(clicks, link.redirects + link.failures);
      const Response last = answered(fleet_.gateways[2], link.visit());
      if (link.is_capped && last.status == 410) {
        EXPECT_GE(link.redirects + link.failures, cap);
        EXPECT_LE(link.redirects, cap);
      } else {
        EXPECT_EQ(last.header("Location"), link.target);
        EXPECT_TRUE(!link.is_capped || link.redirects < cap);
      }
    }
  }

 private:
  void create(Client& client) {
    Link link{.target = "http://a.test/" + client.new_number(),
              .is_capped = client.random_below(4) == 0,
              .is_for_the_spared = client.random_below(2) == 0};
    std::string form = link.is_capped ? fmt::format("max_visits={}&", cap) : "";
    // Every visitor of a link with this rule is sent to the rule's target, and not to the link's own.
    const bool has_rule = client.random_below(3) == 0;
    if (has_rule) form += fmt::format(R"(rules=[{{"language":"de","url":"{}"}}]&)", link.target);
    const std::string url = has_rule ? link.target + "/other" : link.target;
    const Response response = client.ask({"POST", "/create", {}, form + "url=" + url});
    client.judge("create", response.json("/data/long_url") == url, response);
    link.code = response.json("/data/short_code");
    const std::scoped_lock lock{mutex_};
    if (response.status == 200) links_.push_back(link);
  }

  void visit(Client& client, Link& link) {
    if (link.is_for_the_spared && !client.is_on_the_spared_gateway()) return;
    const Response response = client.ask(link.visit());
    const bool is_redirect = response.header("Location") == link.target;
    client.judge("visit", is_redirect || (link.is_capped && response.status == 410), response);
    const std::scoped_lock lock{mutex_};
    if (is_redirect) ++link.redirects;
    if (is_redirect && client.is_on_the_spared_gateway()) ++link.redirects_by_the_spared;
    if (response.status > 500) ++link.failures;
  }

  const Fleet& fleet_;
  std::mutex mutex_;
  std::deque<Link> links_;
};

}  // namespace

std::unique_ptr<Workload> links(const Fleet& fleet) { return std::make_unique<Links>(fleet); }

}  // namespace sluice::test::drill
