#include "features/otel/request_spans.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"

namespace sluice::features::otel {
namespace {

// A gRPC call that fails at once has its status among the headers.
std::optional<std::int64_t> grpc_status_of(const Response& response) {
  const std::optional<std::string_view> in_trailers = response.trailers.find("grpc-status");
  return parse_integer(in_trailers.value_or(response.headers.find("grpc-status").value_or("")));
}

bool has_failed(const Response& response) {
  // The semantic conventions count these as the server's errors: UNKNOWN, DEADLINE_EXCEEDED, UNIMPLEMENTED, INTERNAL,
  // UNAVAILABLE and DATA_LOSS.
  constexpr std::int64_t server_errors[] = {2, 4, 12, 13, 14, 15};
  return response.status >= 500 || std::ranges::count(server_errors, grpc_status_of(response).value_or(0)) > 0;
}

// The names are those of nginx's module, which follows version 1.16 of the semantic conventions.
std::vector<Attribute> attributes_of(const SpanSettings& settings, Exchange& exchange) {
  const Request& request = exchange.request;
  std::vector<Attribute> attributes{
      {"http.method", request.line.empty() ? request.method : request.line.substr(0, request.line.find(' '))},
      // Any parameter may be a credential, whatever its name.
      {"http.target", request.target.substr(0, request.target.find_first_of("?;#"))},
      {"http.route", settings.route},
      {"http.scheme", exchange.connection->tls ? "https" : "http"},
      {"http.flavor", request.version >= 20   ? "2.0"
                      : request.version == 11 ? "1.1"
                                              : "1.0"},
      {"http.user_agent", request.headers.find("User-Agent").value_or("")},
      {"http.request_content_length", static_cast<std::int64_t>(request.content_length.value_or(0))},
      {"http.response_content_length", static_cast<std::int64_t>(exchange.bytes.body_sent)},
      {"http.status_code", exchange.response.status},
      {"net.host.name", request.host},
      {"net.host.port", exchange.connection->local.port},
      {"net.sock.peer.addr", exchange.client.text},
      {"net.sock.peer.port", exchange.client.port}};
  if (const std::optional<std::int64_t> status = grpc_status_of(exchange.response))
    attributes.push_back({"rpc.grpc.status_code", *status});
  if (exchange.error) attributes.push_back({"sluice.reason", exchange.error->label});
  for (const auto& [name, value] : settings.attributes) {
    std::erase_if(attributes,
                  [wanted = std::string_view{name}](const Attribute& attribute) { return attribute.name == wanted; });
    attributes.push_back({name, value.render(exchange)});
  }
  return attributes;
}

std::vector<Attribute> attributes_of(const Trace::Call& call) {
  if (call.callee != Callee::upstream) return {{"db.system", call.callee == Callee::redis ? "redis" : "mysql"}};
  std::vector<Attribute> attributes{{"http.method", call.name}, {"net.peer.name", call.address}};
  if (call.status != 0) attributes.push_back({"http.status_code", call.status});
  return attributes;
}

}  // namespace

void export_spans(const Trace& trace, const SpanSettings& settings, Exchange& exchange, Exporter& exporter) {
  const Instant now = Clock::now();
  const auto wall_now = std::chrono::system_clock::now();
  const auto wall_time = [&](Instant time) { return time == Instant{} ? wall_now : wall_now - (now - time); };
  std::string state;
  for_each_item(exchange.request.headers, "tracestate", [&](std::string_view entry) {
    if (trace.parent_id != 0) state.append(state.empty() ? "" : ",").append(entry);
  });
  const std::string_view name = settings.name ? settings.name->render(exchange) : std::string_view{settings.route};
  exporter.add({trace.id, trace.span_id, trace.parent_id, state, name.empty() ? exchange.request.method : name,
                Span::Kind::server, wall_time(exchange.started), wall_now, has_failed(exchange.response),
                attributes_of(settings, exchange)});

  constexpr const char* prefixes[] = {"upstream ", "redis ", "mysql "};
  for (const Trace::Call& call : trace.calls) {
    exporter.add({trace.id, call.id, trace.span_id, state, prefixes[static_cast<int>(call.callee)] + call.name,
                  Span::Kind::client, wall_time(call.started), wall_time(call.ended), call.has_failed,
                  attributes_of(call)});
  }
  exporter.count_dropped(trace.dropped_calls);
}

}  // namespace sluice::features::otel
