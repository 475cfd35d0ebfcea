#include "sluice/upstream/fetch.hpp"

#include "sluice/http/date.hpp"
#include "sluice/http/url.hpp"
#include "sluice/net/deadline.hpp"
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

Task<Fetched> exchange_messages(upstream::Connection& connection, const Fetch& request) {
  if (request.tls) {
    const Io result = co_await connection.stream.start_tls(*request.tls, request.tls_name, request.timeout);
    if (result != Io::ok) co_return Fetched{.failure = "cannot start TLS: " + connection.stream.describe(result)};
  }
  connection.output = head_of(request);
  connection.codec->begin_request({}, false);
  const upstream::CallLimits limits{forever, forever};
  upstream::SerialCall call{connection, limits, {request.body.value_or(""), true}, nullptr};
  Arena arena;
  std::optional<upstream::Failure> failure;
  while (!failure && connection.head.status < 200) failure = co_await call.receive_head(arena);
  Fetched fetched{.status = connection.head.status, .retry_after = retry_after(connection.head.headers)};
  while (!failure && request.most_body_bytes > 0) {
    const Parsed parsed = call.take_body();
    if (parsed.error) co_return Fetched{.failure = "invalid reply: " + std::string{parsed.error->message}};
    fetched.body += parsed.data;
    if (fetched.body.size() > request.most_body_bytes) co_return Fetched{.failure = "the reply is too large"};
    if (parsed.complete) break;
    failure = co_await call.receive_more();
  }
  if (failure) co_return Fetched{.failure = failure->cause};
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

Task<Fetched> fetch(Dialer& dialer, const Fetch& request) {
  const Instant deadline = Clock::now() + request.timeout;
  Dialed dialed = co_await dialer.dial(request.timeout);
  if (!dialed.stream) co_return Fetched{.failure = "cannot connect: " + dialed.failure};
  upstream::Connection connection{std::move(dialed.stream), upstream::make_http1_codec};
  const Task<Fetched> call = exchange_messages(connection, request);
  const bool is_in_time = co_await with_deadline(dialer.loop(), call, deadline);
  if (!is_in_time) co_return Fetched{.failure = "no whole reply: timed out"};
  co_return call.result();
}

}  // namespace sluice
