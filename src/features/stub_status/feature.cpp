#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/server_metrics.hpp"

namespace sluice::features::stub_status {
namespace {

struct Connections {
  // Other workers go on while the gauges are read, so their difference can be out by a few.
  explicit Connections(const ServerMetrics& metrics)
      : active(metrics.active_connections->value()),
        reading(metrics.reading_connections->value()),
        writing(metrics.writing_connections->value()),
        waiting(std::max<std::int64_t>(0, active - reading - writing)) {}

  std::int64_t active;
  std::int64_t reading;
  std::int64_t writing;
  std::int64_t waiting;
};

// The text is laid out as nginx's is, because monitoring tools parse it.
class Report final : public Handler {
 public:
  explicit Report(const ServerMetrics& metrics) : metrics_(metrics) {}

  Step run(Exchange& exchange) const override {
    if (!exchange.request.is_get_or_head()) return exchange.refuse_method("GET, HEAD");
    const Connections now{metrics_};
    std::int64_t requests = now.writing;
    for (const auto& finished : metrics_.requests) requests += finished->value();
    const std::string text = fmt::format(
        "Active connections: {0} \nserver accepts handled requests\n {1} {1} {2} \nReading: {3} Writing: {4} Waiting: "
        "{5} \n",
        now.active, metrics_.connections->value(), requests, now.reading, now.writing, now.waiting);
    return exchange.respond(200, exchange.arena.keep(text), "text/plain");
  }

 private:
  const ServerMetrics& metrics_;
};

class StubStatus final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("stub_status", 0, 1, {"server", "location"});
    const auto add = [&](std::string_view name, std::int64_t Connections::*count) {
      registry.variable(name, {[this, count](Exchange& exchange) {
                          return exchange.arena.keep_integer(Connections{*metrics_}.*count);
                        }});
    };
    add("connections_active", &Connections::active);
    add("connections_reading", &Connections::reading);
    add("connections_writing", &Connections::writing);
    add("connections_waiting", &Connections::waiting);
  }

  void configure(Loader& loader) override { metrics_.emplace(loader.metrics()); }

  void compile(RouteBuilder& route) override {
    if (const Directive* directive = route.own("stub_status"))
      route.set_content(std::make_shared<Report>(*metrics_), *directive);
  }

 private:
  std::optional<ServerMetrics> metrics_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<StubStatus>(); }

}  // namespace sluice::features::stub_status
