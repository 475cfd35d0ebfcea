#pragma once

#include "features/otel/exporter.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::otel {

// What a location says of its requests' spans.
struct SpanSettings {
  std::string route;
  std::optional<Template> name;
  std::vector<std::pair<std::string, Template>> attributes;
};

// Exports the span of a request that has ended, and those of its calls.
void export_spans(const Trace& trace, const SpanSettings& settings, Exchange& exchange, Exporter& exporter);

}  // namespace sluice::features::otel
