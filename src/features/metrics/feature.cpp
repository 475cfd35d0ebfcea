#include "sluice/feature.hpp"

#include <nlohmann/json.hpp>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "sluice/exchange.hpp"
#include "sluice/metrics.hpp"

namespace sluice::features::metrics {
namespace {

class PrometheusText final : public Handler {
 public:
  explicit PrometheusText(Metrics& metrics) : metrics_(metrics) {}

  Step run(Exchange& exchange) const override {
    std::vector<prometheus::MetricFamily> families;
    for (const auto& [metric, series] : metrics_.read()) {
      const auto type =
          metric.kind == Metric::Kind::gauge ? prometheus::MetricType::Gauge : prometheus::MetricType::Counter;
      families.push_back({std::string{metric.name}, std::string{metric.help}, type});
      for (const auto& [labels, value] : series) {
        prometheus::ClientMetric& sample = families.back().metric.emplace_back();
        for (const auto& [name, text] : labels) sample.label.push_back({name, text});
        sample.counter.value = sample.gauge.value = static_cast<double>(value);
      }
    }
    return exchange.respond(200, exchange.arena.keep(prometheus::TextSerializer{}.Serialize(families)),
                            "text/plain; version=0.0.4; charset=utf-8");
  }

 private:
  Metrics& metrics_;
};

class JsonTotals final : public Handler {
 public:
  explicit JsonTotals(Metrics& metrics) : metrics_(metrics) {}

  Step run(Exchange& exchange) const override {
    nlohmann::json totals;
    for (const auto& [metric, series] : metrics_.read()) {
      std::int64_t total = 0;
      for (const auto& sample : series) total += sample.second;
      if (!metric.json_name.empty()) totals[std::string{metric.json_name}] = total;
    }
    return exchange.respond_data(totals);
  }

 private:
  Metrics& metrics_;
};

class MetricsEndpoint final : public Feature {
 public:
  void declare(Registry& registry) override { registry.content_directive("metrics", 0, 1); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("metrics");
    if (!directive) return;
    Metrics& metrics = route.loader().metrics();
    if (directive->args.empty()) return route.set_content(std::make_shared<PrometheusText>(metrics), *directive);
    (*directive)[0].one_of({"json"});
    route.set_content(std::make_shared<JsonTotals>(metrics), *directive);
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<MetricsEndpoint>(); }

}  // namespace sluice::features::metrics
