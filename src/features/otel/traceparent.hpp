#pragma once

#include <optional>

#include "sluice/pipeline/trace.hpp"

namespace sluice::features::otel {

struct TraceParent {
  TraceId trace_id;
  std::uint64_t span_id;
  bool is_sampled;
};

// Parses the header of W3C Trace Context. The result is absent if it is not valid.
std::optional<TraceParent> parse_traceparent(std::string_view text);

}  // namespace sluice::features::otel
