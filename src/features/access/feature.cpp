#include "sluice/pipeline/feature.hpp"

#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::access {
namespace {

constexpr Error denied = errors::forbidden.saying("this address is not allowed");

class AddressRules final : public Handler {
 public:
  explicit AddressRules(Directives directives) {
    for (const Directive* directive : directives) {
      const Argument& text = (*directive)[0];
      const std::optional<Network> network = Network::parse(text.text());
      if (!network && text != "all")
        text.fail_expecting(R"(an address, a network such as 10.0.0.0/8, "unix:" or "all")");
      rules_.push_back({network, directive->name == "allow"});
      if (!first_deny && !rules_.back().allows) first_deny = directive;
    }
  }

  Step run(Exchange& exchange) const override {
    for (const Rule& rule : rules_) {
      if (rule.network && !rule.network->contains(exchange.client.address)) continue;
      if (rule.allows) return Verdict::next;
      exchange.log(Level::info, "access forbidden by rule");
      return exchange.fail(denied);
    }
    exchange.client.check_abstained = true;
    return Verdict::next;
  }

  Step predict(Exchange& exchange) const override { return exchange.is_replayed ? run(exchange) : Verdict::next; }

  const Directive* first_deny = nullptr;

 private:
  struct Rule {
    std::optional<Network> network;  // The rule for "all" has no network.
    bool allows;
  };
  std::vector<Rule> rules_;
};

class Access final : public Feature {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"allow", "deny"})
      registry.directive({.name = name, .in = any_http_level_or_limit_except, .repeats = true});
  }

  void compile(RouteBuilder& route) override {
    const auto rules = rules_.of(route, [](Directives listed) { return std::make_shared<AddressRules>(listed); });
    if (!rules) return;
    if (rules->first_deny) return route.authorize(rules, *rules->first_deny, AccessStage::anonymous);
    // Rules that only allow matter only if they can take the place of another check.
    if (const Directive* satisfy = route.inherited("satisfy"); satisfy && (*satisfy)[0] == "any")
      route.authorize(rules, *satisfy, AccessStage::anonymous);
  }

 private:
  InheritedList<AddressRules> rules_{"allow", "deny"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Access>(); }

}  // namespace sluice::features::access
