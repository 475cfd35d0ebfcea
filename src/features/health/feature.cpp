#include "sluice/feature.hpp"

#include <nlohmann/json.hpp>

#include "sluice/exchange.hpp"

namespace sluice::features::health {
namespace {

// Redis and upstreams are reported but do not change the status: a balancer that dropped every gateway whenever
// Redis failed would turn a degraded service into none.
class Report final : public Handler {
 public:
  explicit Report(std::vector<StatusSource*> sources) : sources_(std::move(sources)) {}

  Step run(Exchange& exchange) const override {
    exchange.response.headers.set("Cache-Control", "no-store");
    if (exchange.worker->draining())
      return exchange.fail({503, "draining", "the gateway is shutting down", Fault::gateway});
    nlohmann::json status{{"status", "ok"}};
    for (const StatusSource* source : sources_) source->report(status, *exchange.worker);
    return exchange.respond_data(status);
  }

 private:
  std::vector<StatusSource*> sources_;
};

class Health final : public Feature {
 public:
  void declare(Registry& registry) override { registry.content_directive("health", 0, 0); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("health");
    if (directive) route.set_content(std::make_shared<Report>(route.loader().providers<StatusSource>()), *directive);
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Health>(); }

}  // namespace sluice::features::health
