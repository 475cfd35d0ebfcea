#include "features/otel/otlp.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <boost/endian/conversion.hpp>

#include "sluice/base/text.hpp"

namespace sluice::features::otel {
namespace {

using protozero::pbf_writer;

constexpr std::size_t longest_text = 4096;

// These are the fields' numbers in OpenTelemetry's schema.
enum KeyValueField : protozero::pbf_tag_type { key = 1, value = 2 };
enum AnyValueField : protozero::pbf_tag_type { string_value = 1, int_value = 3 };
enum SpanField : protozero::pbf_tag_type {
  trace_id = 1,
  span_id,
  trace_state,
  parent_span_id,
  name,
  kind,
  start_time,
  end_time,
  attributes,
  status = 15
};
constexpr protozero::pbf_tag_type resource_attributes = 1;
constexpr protozero::pbf_tag_type request_resource_spans = 1;
constexpr protozero::pbf_tag_type resource_field = 1;
constexpr protozero::pbf_tag_type scope_spans_field = 2;
constexpr protozero::pbf_tag_type scope_field = 1;
constexpr protozero::pbf_tag_type spans_field = 2;
constexpr protozero::pbf_tag_type scope_name = 1;
constexpr protozero::pbf_tag_type status_code = 3;
constexpr protozero::pbf_tag_type partial_success = 1;
constexpr protozero::pbf_tag_type rejected_count = 1;
constexpr int status_error = 2;

// A collector refuses a whole batch for one string that is not UTF-8.
void add_text(pbf_writer& message, protozero::pbf_tag_type field, std::string_view text) {
  text = text.substr(0, longest_text);
  if (is_utf8(text)) return message.add_string(field, text.data(), text.size());
  std::string escaped;
  append_percent_encoded(escaped, text, ByteSet{}.with_range(128, 255));
  message.add_string(field, escaped);
}

void add_id(pbf_writer& message, protozero::pbf_tag_type field, std::initializer_list<std::uint64_t> words) {
  std::string bytes;
  for (const std::uint64_t word : words) {
    const std::uint64_t big = boost::endian::native_to_big(word);
    bytes.append(reinterpret_cast<const char*>(&big), sizeof big);
  }
  message.add_bytes(field, bytes);
}

void add_attributes(pbf_writer& message, protozero::pbf_tag_type field, const std::vector<Attribute>& all) {
  for (const Attribute& attribute : all) {
    pbf_writer pair{message, field};
    add_text(pair, key, attribute.name);
    pbf_writer any{pair, value};
    if (const auto* text = std::get_if<std::string_view>(&attribute.value)) {
      add_text(any, string_value, *text);
    } else {
      any.add_int64(int_value, std::get<std::int64_t>(attribute.value));
    }
  }
}

}  // namespace

void append_span(std::string& spans, const Span& span) {
  pbf_writer scope_spans{spans};
  pbf_writer message{scope_spans, spans_field};
  add_id(message, trace_id, {span.trace_id[0], span.trace_id[1]});
  add_id(message, span_id, {span.id});
  if (!span.trace_state.empty()) add_text(message, trace_state, span.trace_state);
  if (span.parent_id != 0) add_id(message, parent_span_id, {span.parent_id});
  add_text(message, name, span.name);
  message.add_enum(kind, static_cast<int>(span.kind));
  message.add_fixed64(start_time, std::chrono::nanoseconds{span.started.time_since_epoch()}.count());
  message.add_fixed64(end_time, std::chrono::nanoseconds{span.ended.time_since_epoch()}.count());
  add_attributes(message, attributes, span.attributes);
  if (span.has_failed) pbf_writer{message, status}.add_enum(status_code, status_error);
}

std::string encode_resource(const std::vector<Attribute>& all) {
  std::string resource;
  pbf_writer message{resource};
  add_attributes(message, resource_attributes, all);
  return resource;
}

std::string encode_request(std::string_view resource, std::string_view spans) {
  std::string scope_spans;
  {
    pbf_writer message{scope_spans};
    pbf_writer{message, scope_field}.add_string(scope_name, "sluice");
  }
  scope_spans += spans;
  std::string request;
  {
    pbf_writer message{request};
    pbf_writer resource_spans{message, request_resource_spans};
    resource_spans.add_message(resource_field, resource.data(), resource.size());
    resource_spans.add_message(scope_spans_field, scope_spans);
  }
  return request;
}

std::int64_t rejected_spans(std::string_view response) {
  using protozero::pbf_wire_type;
  try {
    protozero::pbf_reader message{response.data(), response.size()};
    if (!message.next(partial_success, pbf_wire_type::length_delimited)) return 0;
    protozero::pbf_reader partial = message.get_message();
    return partial.next(rejected_count, pbf_wire_type::varint) ? partial.get_int64() : 0;
  } catch (const protozero::exception&) {
    return 0;
  }
}

}  // namespace sluice::features::otel
