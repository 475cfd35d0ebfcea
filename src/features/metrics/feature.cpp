#include "sluice/pipeline/feature.hpp"

#include <mutex>

#include <nlohmann/json.hpp>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include "sluice/base/metrics.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/route_metrics.hpp"

namespace sluice::features::metrics {
namespace {

prometheus::ClientMetric& add_sample(prometheus::MetricFamily& family, const Labels& labels) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  for (const auto& [name, text] : labels) sample.label.push_back({name, text});
  return sample;
}

prometheus::ClientMetric::Histogram in_seconds(const Histogram::Reading& reading) {
  constexpr auto& bounds = Histogram::bounds_in_microseconds;
  prometheus::ClientMetric::Histogram histogram;
  histogram.sample_sum = static_cast<double>(reading.microseconds) / 1e6;
  for (std::size_t i = 0; i < reading.counts.size(); ++i) {
    histogram.sample_count += reading.counts[i];
    if (i < bounds.size()) histogram.bucket.push_back({histogram.sample_count, static_cast<double>(bounds[i]) / 1e6});
  }
  return histogram;
}

// One route's figures, which outlive a reload. Most routes never fail, so errors get their counter at the first.
class MeasureRequest final : public LogHandler {
 public:
  MeasureRequest(Metrics& metrics, const Labels& labels)
      : metrics_(metrics), times_(metrics.histogram(route_times, labels)) {}

  void run(Exchange& exchange) const override {
    // A WebSocket is skipped, because the time that it stayed open is not a latency.
    if (exchange.response.status != 101) times_->add(Clock::now() - exchange.started);
    if (exchange.response.status < 500) return;
    const Directive& block = exchange.block();
    const Directive* location = block.enclosing("location");
    std::call_once(has_errors_,
                   [&] { errors_ = metrics_.series(route_errors, route_labels(location ? *location : block)); });
    errors_->add();
  }

 private:
  Metrics& metrics_;
  std::shared_ptr<Histogram> times_;
  mutable std::once_flag has_errors_;
  mutable std::shared_ptr<Counter> errors_;
};

class PrometheusText final : public Handler {
 public:
  explicit PrometheusText(Metrics& metrics) : metrics_(metrics) {}

  Step run(Exchange& exchange) const override {
    using Type = prometheus::MetricType;
    constexpr Type types[] = {Type::Counter, Type::Gauge, Type::Histogram};
    std::vector<prometheus::MetricFamily> families;
    for (const auto& [metric, series, histograms] : metrics_.read()) {
      families.push_back({std::string{metric.name}, std::string{metric.help}, types[static_cast<int>(metric.kind)]});
      for (const auto& [labels, value] : series) {
        prometheus::ClientMetric& sample = add_sample(families.back(), labels);
        sample.counter.value = sample.gauge.value = static_cast<double>(value);
      }
      for (const auto& [labels, reading] : histograms)
        add_sample(families.back(), labels).histogram = in_seconds(reading);
    }
    exchange.response.headers.add("Cache-Control", "no-store");
    return exchange.respond(200, exchange.arena.keep(prometheus::TextSerializer{}.Serialize(families)),
                            "text/plain; version=0.0.4; charset=utf-8");
  }

 private:
  Metrics& metrics_;
};

Verdict answer_totals(Metrics& metrics, Exchange& exchange) {
  nlohmann::json totals;
  for (const auto& [metric, series, histograms] : metrics.read()) {
    if (metric.json_name.empty()) continue;
    std::int64_t total = 0;
    for (const auto& [labels, value] : series) {
      total += value;
      if (metric.json_name == "total_requests") totals["requests_" + labels[0].second] = value;
    }
    totals[std::string{metric.json_name}] = total;
  }
  exchange.response.headers.set("Cache-Control", "no-store");
  return exchange.respond_data(totals);
}

class JsonTotals final : public Handler {
 public:
  explicit JsonTotals(Metrics& metrics) : metrics_(metrics) {}
  Step run(Exchange& exchange) const override { return answer_totals(metrics_, exchange); }

 private:
  Metrics& metrics_;
};

class MetricsEndpoint final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override { registry.content_directive("metrics", 0, 1); }

  void configure(Loader& loader) override { metrics_ = &loader.metrics(); }

  std::vector<AdminRoute> admin_routes() const override {
    const auto totals = [this](AdminCall& call) { return answer_totals(*metrics_, call.exchange); };
    return {{"GET", "metrics", {"getMetrics", "This gateway's counters"}, totals}};
  }

  void compile(RouteBuilder& route) override {
    Metrics& metrics = route.loader().metrics();
    if (route.block().name == "http") return;
    const Labels labels = route_labels(route.whole_block());
    route.on_log(route.loader().shared<MeasureRequest>(
        labels[0].second + '\n' + labels[1].second, [&] { return std::make_shared<MeasureRequest>(metrics, labels); }));
    const Directive* directive = route.own("metrics");
    if (!directive) return;
    if (directive->args.empty()) return route.set_content(std::make_shared<PrometheusText>(metrics), *directive);
    (*directive)[0].one_of({"json"});
    route.set_content(std::make_shared<JsonTotals>(metrics), *directive);
  }

 private:
  Metrics* metrics_ = nullptr;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<MetricsEndpoint>(); }

}  // namespace sluice::features::metrics
