// Encodes the protocol buffers of OTLP.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "sluice/pipeline/trace.hpp"

namespace sluice::features::otel {

struct Attribute {
  std::string_view name;
  std::variant<std::string_view, std::int64_t> value;
};

struct Span {
  enum class Kind { server = 2, client = 3 };

  TraceId trace_id;
  std::uint64_t id;
  std::uint64_t parent_id;
  std::string_view trace_state;
  std::string_view name;
  Kind kind;
  std::chrono::system_clock::time_point started;
  std::chrono::system_clock::time_point ended;
  bool has_failed;
  std::vector<Attribute> attributes;
};

// Appends a span as a member of a ScopeSpans message.
void append_span(std::string& spans, const Span& span);
std::string encode_resource(const std::vector<Attribute>& all);
// Returns an ExportTraceServiceRequest.
std::string encode_request(std::string_view resource, std::string_view spans);
// The number of spans that an ExportTraceServiceResponse says were refused.
std::int64_t rejected_spans(std::string_view response);

}  // namespace sluice::features::otel
