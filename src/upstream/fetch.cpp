#include "sluice/upstream/fetch.hpp"

#include "sluice/http/date.hpp"
#include "sluice/http/url.hpp"
#include "sluice/net/deadline.hpp"
#include "upstream/http2_call.hpp"
#include "upstream/serial_call.hpp"

namespace sluice {
namespace {

std::string head_of(const Fetch& request) {
  std::string head = request.body ? "POST " : "GET ";
  append_percent_encoded(head, request.target, unsafe_in::target);
  head += " HTTP/1.1\r\n";
  append_field(head, "Host", request.host);
  for (const Field& field : request.fields) append_field(head, field.name, field.value);
  if (request.body) append_field(head, "Content-Length", std::to_string(request.body->size()));
  return head + "User-Agent: sluice\r\nAccept: */*\r\nConnection: close\r\n\r\n";
}

constexpr upstream::CallLimits no_limits{forever, forever};

Task<Fetched> read_reply(upstream::Call& call, const Fetch& request, Arena& arena) {
  std::optional<upstream::Failure> failure = co_await call.receive_head(arena);
  while (!failure && call.head().status < 200) failure = co_await call.receive_head(arena);
  Fetched fetched{.status = call.head().status, .retry_after = retry_after(call.head().headers)};
  Headers fields = call.head().headers;
  while (!failure && request.most_body_bytes > 0) {
    const Parsed parsed = call.take_body();
    if (parsed.error) co_return Fetched{.failure = "invalid reply: " + std::string{parsed.error->message}};
    fetched.body += parsed.data;
    if (fetched.body.size() > request.most_body_bytes) co_return Fetched{.failure = "the reply is too large"};
    read_trailers(parsed.trailers, arena, fields);
    if (parsed.complete) break;
    failure = co_await call.receive_more();
  }
  if (failure) co_return Fetched{.failure = failure->cause};
  for (const Field& field : fields) fetched.fields.emplace_back(field.name, field.value);
  co_return fetched;
}

Task<Fetched> call_over_http1(Stream stream, const Fetch& request) {
  upstream::Connection connection{std::move(stream), upstream::make_http1_codec};
  connection.output = head_of(request);
  connection.codec->begin_request({}, false);
  Arena arena;
  upstream::SerialCall call{connection, no_limits, {request.body.value_or(""), true}, nullptr};
  Fetched fetched = co_await read_reply(call, request, arena);
  co_return fetched;
}

Task<Fetched> call_over_http2(Loop& loop, Stream stream, const Fetch& request) {
  const auto connection =
      upstream::Http2Connection::open(loop, std::move(stream), {}, {1, Duration{0}, Instant::max()});
  const bool speaks_http2 = co_await connection->wait_for_settings();
  if (!speaks_http2) co_return Fetched{.failure = "the server does not speak HTTP/2"};
  Arena arena;
  Http2Fields fields;
  fields.add(":method", request.body ? "POST" : "GET");
  fields.add(":scheme", request.tls ? "https" : "http");
  fields.add(":authority", request.host);
  fields.add(":path", request.target);
  for (const Field& field : request.fields)
    fields.add(arena.keep(lower_case(field.name)), safe_field_value(field.value, arena));
  upstream::Http2Call call{connection, no_limits, arena};
  call.start(fields, {request.body.value_or(""), true}, nullptr);
  Fetched fetched = co_await read_reply(call, request, arena);
  co_return fetched;
}

Task<Fetched> exchange_messages(Loop& loop, Stream stream, const Fetch& request) {
  if (request.tls) {
    const Io result =
        co_await stream.start_tls(*request.tls, request.tls_name, request.timeout, true, request.uses_http2);
    if (result != Io::ok) co_return Fetched{.failure = "cannot start TLS: " + stream.describe(result)};
  }
  const Task<Fetched> call = request.uses_http2 ? call_over_http2(loop, std::move(stream), request)
                                                : call_over_http1(std::move(stream), request);
  Fetched fetched = co_await call;
  co_return fetched;
}

}  // namespace

std::optional<HttpUrl> HttpUrl::parse(std::string_view text) {
  const std::optional<UrlParts> url = UrlParts::of(text.substr(0, text.find('#')));
  const std::optional<HostPort> server = url ? HostPort::parse(url->authority, url->secure ? 443 : 80) : std::nullopt;
  if (!server || !server->path.empty()) return std::nullopt;
  return HttpUrl{url->secure, *server, std::string{url->authority},
                 (url->rest.starts_with('/') ? "" : "/") + std::string{url->rest}};
}

std::string_view Fetched::field(std::string_view name) const {
  for (const auto& [given, value] : fields) {
    if (equals_ignoring_case(given, name)) return value;
  }
  return {};
}

Task<Fetched> fetch(Dialer& dialer, const Fetch& request) {
  const Instant deadline = Clock::now() + request.timeout;
  Dialed dialed = co_await dialer.dial(request.timeout);
  if (!dialed.stream) co_return Fetched{.failure = "cannot connect: " + dialed.failure};
  const Task<Fetched> call = exchange_messages(dialer.loop(), std::move(dialed.stream), request);
  const bool is_in_time = co_await with_deadline(dialer.loop(), call, deadline);
  if (!is_in_time) co_return Fetched{.failure = "no whole reply: timed out"};
  co_return call.result();
}

}  // namespace sluice
