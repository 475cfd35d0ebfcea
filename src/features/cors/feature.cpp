#include "sluice/pipeline/feature.hpp"

#include "features/cors/rules.hpp"

namespace sluice::features::cors {
namespace {

// An error page in a location without `cors` is marked by the rules of the location that the request came to.
struct EarlierRules {
  const Rules* rules = nullptr;
};

class Preflights final : public Handler {
 public:
  explicit Preflights(std::shared_ptr<const Rules> rules) : rules_(std::move(rules)) {}

  Step run(Exchange& exchange) const override {
    if (exchange.parent) return Verdict::next;
    exchange.state<EarlierRules>().rules = rules_.get();
    return Rules::is_preflight(exchange.request) ? rules_->answer_preflight(exchange) : Verdict::next;
  }
  Step predict(Exchange& exchange) const override {
    return exchange.is_replayed && exchange.request.method == "OPTIONS" ? Verdict::drop : Verdict::next;
  }

 private:
  std::shared_ptr<const Rules> rules_;
};

class Marks final : public HeaderFilter {
 public:
  explicit Marks(std::shared_ptr<const Rules> rules) : rules_(std::move(rules)) {}

 private:
  void filter_head(Exchange& exchange) const override {
    const EarlierRules* earlier = exchange.find<EarlierRules>();
    const Rules* rules = rules_ ? rules_.get() : earlier ? earlier->rules : nullptr;
    if (rules && !exchange.parent) rules->mark_reply(exchange);
  }

  std::shared_ptr<const Rules> rules_;
};

class Cors final : public Feature {
 public:
  void declare(Registry& registry) override { registry.directive({"cors", any_http_level, 1, DirectiveRule::many}); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.block().inherited("cors");
    if (route.loader().everywhere("cors").empty() ||
        (directive && directive->args.size() == 1 && (*directive)[0] == "off"))
      return;
    const auto rules =
        rules_.of(route, [&route](Directives listed) { return std::make_shared<Rules>(*listed[0], route.loader()); });
    if (rules) route.on_rewrite(std::make_shared<Preflights>(rules));
    route.add_filter(FilterStage::headers, std::make_shared<Marks>(rules));
  }

 private:
  InheritedList<Rules> rules_{"cors"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Cors>(); }

}  // namespace sluice::features::cors
