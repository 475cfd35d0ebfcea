#include "sluice/pipeline/feature.hpp"

#include <charconv>
#include <cmath>
#include <unordered_map>

#include "features/otel/request_spans.hpp"
#include "features/otel/traceparent.hpp"

namespace sluice::features::otel {
namespace {

struct Settings {
  bool extracts = false;
  bool injects = false;
  std::optional<Template> condition;
  std::uint64_t share = 0;  // This many of 2^32 requests are recorded.
  SpanSettings span;
};

using SettingsByBlock = std::unordered_map<const Directive*, Settings>;

std::optional<TraceParent> parent_of(const Exchange& exchange, const Settings& settings) {
  const Headers& headers = exchange.request.headers;
  const auto is_traceparent = [](const Field& field) { return equals_ignoring_case(field.name, "traceparent"); };
  if (!settings.extracts || std::ranges::count_if(headers, is_traceparent) != 1) return std::nullopt;
  return parse_traceparent(*headers.find("traceparent"));
}

void join_or_start(Trace& trace, const std::optional<TraceParent>& parent) {
  trace.id = parent ? parent->trace_id : TraceId{Trace::new_id(), Trace::new_id()};
  trace.parent_id = parent ? parent->span_id : 0;
  trace.parent_is_sampled = parent && parent->is_sampled;
}

Trace& trace_of(Exchange& exchange, const Settings& settings) {
  Exchange* outermost = &exchange;
  while (outermost->parent) outermost = outermost->parent;
  if (auto* known = outermost->find<Trace>()) return *known;
  auto& trace = outermost->state<Trace>();
  join_or_start(trace, parent_of(*outermost, settings));
  return trace;
}

class EndTrace final : public LogHandler {
 public:
  EndTrace(const SettingsByBlock& settings, PerWorker<Exporter> exporter) : settings_(settings), exporter_(exporter) {}

  void run(Exchange& exchange) const override {
    export_spans(*exchange.find<Trace>(), settings_.at(&exchange.block()).span, exchange, exchange.local(exporter_));
  }

 private:
  const SettingsByBlock& settings_;
  PerWorker<Exporter> exporter_;
};

class BeginTrace final : public Handler {
 public:
  BeginTrace(const Settings& settings, const EndTrace* end) : settings_(settings), end_(end) {}

  // The first location decides, and an internal redirect changes nothing.
  Step run(Exchange& exchange) const override {
    if (exchange.parent || exchange.is_background || exchange.routing.internal_redirects > 0) return Verdict::next;
    bool is_sampled = settings_.share > 0 && Trace::new_id() >> 32 < settings_.share;
    if (settings_.condition) {
      const std::string_view value = settings_.condition->render(exchange);
      is_sampled = equals_ignoring_case(value, "on") || value == "1";
    }
    if (!is_sampled && !settings_.injects && !settings_.extracts) return Verdict::next;

    Trace& trace = trace_of(exchange, settings_);
    if (std::exchange(trace.is_decided, true)) return Verdict::next;
    // A variable may have been read under the server's settings, and those of the location must prevail.
    if (settings_.extracts != (trace.parent_id != 0)) {
      const std::optional<TraceParent> parent = parent_of(exchange, settings_);
      if (parent || trace.parent_id != 0) join_or_start(trace, parent);
    }
    // A trace is whole only if every gateway that it passes makes the same choice.
    if (settings_.share > 0 && trace.parent_id != 0) is_sampled = trace.parent_is_sampled;
    if (is_sampled) {
      trace.sample();
      exchange.at_end(*end_);
    }
    if ((trace.injects = settings_.injects)) {
      trace.inject(trace.span_id, exchange);
      if (trace.parent_id == 0) exchange.request.headers.remove("tracestate");
    }
    return Verdict::next;
  }

 private:
  const Settings& settings_;
  const EndTrace* end_;
};

std::uint64_t read_share(const Argument& word) {
  const std::string& text = word.text();
  double percent = 0;
  const char* end = text.data() + text.size() - 1;
  if (std::from_chars(text.data(), end, percent, std::chars_format::fixed).ptr != end ||
      !(percent > 0 && percent <= 100))
    word.fail_expecting("a share above 0% and up to 100%");
  return static_cast<std::uint64_t>(std::ceil(std::ldexp(percent / 100, 32)));
}

Settings read_settings(RouteBuilder& route) {
  Loader& loader = route.loader();
  Settings settings;
  if (const Directive* context = route.inherited("otel_trace_context")) {
    const std::size_t mode = (*context)[0].one_of({"ignore", "extract", "inject", "propagate"});
    settings.extracts = (mode & 1) != 0;
    settings.injects = (mode & 2) != 0;
  }
  if (const Directive* trace = route.inherited("otel_trace")) {
    const Argument& word = (*trace)[0];
    if (word.text().ends_with('%')) {
      settings.share = read_share(word);
    } else if (word.text().find('$') != std::string::npos || word == "1" || (word != "0" && word.flag())) {
      settings.condition = loader.compile(word);
    }
  }
  if (const Directive* name = route.inherited("otel_span_name")) settings.span.name = loader.compile((*name)[0]);
  for (const Directive* attribute : route.block().inherited_all("otel_span_attr"))
    settings.span.attributes.emplace_back((*attribute)[0].text(), loader.compile((*attribute)[1]));
  if (route.whole_block().name == "location") settings.span.route = route.whole_block().args.back().shown();
  return settings;
}

class OpenTelemetry final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({.name = "otel_exporter", .in = {"http"}, .least_args = 0, .most_args = 0, .block = true});
    for (const auto* name : {"endpoint", "trusted_certificate", "interval", "batch_size", "batch_count"})
      registry.directive({name, {"otel_exporter"}});
    registry.directive({"header", {"otel_exporter"}, 2, 2, true});
    registry.directive({"otel_service_name", {"http"}});
    registry.directive({"otel_resource_attr", {"http"}, 2, 2, true});
    for (const auto* name : {"otel_trace", "otel_trace_context", "otel_span_name"}) registry.setting(name);
    registry.directive({"otel_span_attr", any_http_level, 2, 2, true});

    const auto add = [&](const char* name, std::string (*read)(const Trace&)) {
      registry.variable(name, {[this, read](Exchange& exchange) {
                          static const Settings none;
                          const auto found = settings_.find(&exchange.block());
                          const std::string text =
                              read(trace_of(exchange, found == settings_.end() ? none : found->second));
                          return text.empty() ? Value{} : exchange.arena.keep(text);
                        }});
    };
    add("otel_trace_id", [](const Trace& trace) { return fmt::format("{:016x}{:016x}", trace.id[0], trace.id[1]); });
    add("otel_span_id", [](const Trace& trace) { return fmt::format("{:016x}", trace.span_id); });
    add("otel_parent_id",
        [](const Trace& trace) { return trace.parent_id == 0 ? "" : fmt::format("{:016x}", trace.parent_id); });
    add("otel_parent_sampled", [](const Trace& trace) { return std::string{trace.parent_is_sampled ? "1" : "0"}; });
  }

  void configure(Loader& loader) override {
    if (const Directive* block = loader.http().find("otel_exporter"))
      end_.emplace(settings_, Exporter::of(*block, loader));
  }

  void compile(RouteBuilder& route) override {
    Settings read = read_settings(route);
    const bool may_sample = read.condition || read.share > 0;
    if (may_sample && !end_)
      route.inherited("otel_trace")->fail(R"("otel_trace" needs an "otel_exporter")", "otel_exporter");
    if (!end_ && !read.extracts && !read.injects) return;
    const Settings& settings = settings_[&route.block()] = std::move(read);
    if (may_sample || settings.extracts || settings.injects)
      route.on_rewrite(std::make_shared<BeginTrace>(settings, end_ ? &*end_ : nullptr));
  }

 private:
  SettingsByBlock settings_;
  std::optional<EndTrace> end_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<OpenTelemetry>(); }

}  // namespace sluice::features::otel
